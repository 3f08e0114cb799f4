import java.io.InputStream;
import java.nio.charset.StandardCharsets;

/**
 * java Reloads LIBRARY MILLISECONDS COUNT: run classes that differ only in name, each in a thread
 * of that name, and unload each before the next so that their methods and code take its place.
 */
public class Reloads {
    public static class Plugin00 implements Runnable {
        volatile long noise;

        void spin() { for (long end = noise + 20_000; noise < end;) noise++; }

        public void run() { for (int i = 0; i < 10; i++) spin(); }
    }

    static class Loader extends ClassLoader {
        Runnable load(String template, String name) throws Exception {
            byte[] bytes = template.replace("Plugin00", name).getBytes(StandardCharsets.ISO_8859_1);
            return (Runnable) defineClass(null, bytes, 0, bytes.length).getConstructor().newInstance();
        }
    }

    static void runOnce(String template, String name, long millis) throws Exception {
        Runnable plugin = new Loader().load(template, name);
        Chains.nameThread(name);
        for (long end = Chains.cpuMillis() + millis; Chains.cpuMillis() < end;)
            plugin.run();
        Chains.nameThread("aside");
    }

    public static void main(String[] args) throws Exception {
        System.load(args[0]);
        String template;
        try (InputStream in = Reloads.class.getResourceAsStream("Reloads$Plugin00.class")) {
            template = new String(in.readAllBytes(), StandardCharsets.ISO_8859_1);
        }
        for (int i = 0; i < Integer.parseInt(args[2]); i++) {
            runOnce(template, "Plugin".concat(Integer.toString(10 + i)), Long.parseLong(args[1]));
            System.gc();
        }
    }
}
