import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import javax.tools.ToolProvider;

/** java Compile.java DIRECTORY THREADS: run javac for ever, as a large program with deep stacks. */
public class Compile {
    static final String SOURCE = """
        import java.util.*;
        import java.util.stream.*;
        class Tally {
            record Count(String word, long times) {}
            List<Count> tally(String text) {
                return Arrays.stream(text.split(" "))
                    .collect(Collectors.groupingBy(String::toLowerCase, Collectors.counting()))
                    .entrySet().stream().map(entry -> new Count(entry.getKey(), entry.getValue()))
                    .sorted(Comparator.comparingLong(Count::times).reversed()).toList();
            }
        }
        """;

    public static void main(String[] args) throws Exception {
        for (int i = 0; i < Integer.parseInt(args[1]); i++) {
            Path directory = Files.createDirectories(Path.of(args[0], "javac-" + i));
            String source = Files.writeString(directory.resolve("Tally.java"), SOURCE).toString();
            new Thread(() -> {
                OutputStream none = OutputStream.nullOutputStream();
                while (ToolProvider.getSystemJavaCompiler().run(null, none, null, source) == 0)
                    continue;
                System.exit(1);
            }).start();
        }
    }
}
