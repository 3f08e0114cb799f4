import java.util.concurrent.ThreadFactory;
import java.util.function.IntConsumer;

/**
 * Known call chains: java Chains LIBRARY MILLISECONDS MODE...
 * Each mode warms up, and then runs for that much CPU time in a thread that has its name.
 */
public class Chains {
    static final int ROUNDS = 1_000_000;
    static final int WARM_UP_CALLS = 20_000;
    static final int TRIAL_MILLIS = 10;
    static volatile long noise;
    static volatile int step = 1;
    static long millis;

    static native long cpuMillis();
    static native void nameThread(String name);
    static native void spinInC(int rounds);
    static native void callBack(int rounds);

    // A compiler records lines only at safepoints, and leaves those out of loops that it can count.
    // This one is so light that much of its time is between its safepoint and its jump back.
    static void spin(int rounds) { while (rounds > 0) rounds -= step; } // spins

    static void inner(int rounds) {
        spin(rounds); // inner
    }

    static void outer(int rounds) {
        inner(rounds); // outer
    }

    static void descend(int depth, int rounds) {
        if (depth == 1)
            spin(rounds); // bottom
        else
            descend(depth - 1, rounds); // descends
    }

    static void deep(int rounds) {
        descend(rounds < ROUNDS ? 3 : 500, rounds); // deep
    }

    interface Sided { int sides(); }
    abstract static class Shape implements Sided { abstract int corners(); }
    static class Line extends Shape { public int sides() { return 1; } int corners() { return 0; } }
    static class Wedge extends Shape { public int sides() { return 2; } int corners() { return 1; } }
    static class Arch extends Shape { public int sides() { return 3; } int corners() { return 2; } }
    static final Shape[] SHAPES = { new Line(), new Wedge(), new Arch(), new Wedge() };

    // Nearly all of this is stubs, prologues and epilogues.
    static int measure(int i) { return ((Sided) SHAPES[i & 3]).sides() + SHAPES[i & 3].corners(); } // measures

    static void dispatch(int rounds) { for (int i = 0; i < rounds; i++) noise = measure(i); } // dispatches

    static final byte[] FROM = new byte[1 << 16], TO = new byte[1 << 16];

    static void copy(int rounds) { for (int i = 0; i <= rounds / 500; i++) System.arraycopy(FROM, 0, TO, 0, Math.min(rounds, TO.length)); } // copies

    static volatile Object kept;

    static void intoVm(int rounds) { for (int i = 0; i <= rounds / 500; i++) kept = new Throwable(); } // throwable

    static void down(int rounds) {
        spinInC(rounds); // down
    }

    static void calledBack(int rounds) {
        spin(rounds); // called back
    }

    static void up(int rounds) {
        callBack(rounds); // up
    }

    static class Base { int value() { return 1; } }
    static class Late extends Base { int value() { return 2; } }
    static Base base = new Base();

    static void assume(Runnable work) {
        noise += base.value();
        work.run(); // assumes
        noise += base.value();
    }

    // Loading a subclass throws away the compiled assume(), whose frame is still on the stack.
    static void invalidate() {
        try {
            Class.forName("Chains$Late");
        } catch (ClassNotFoundException e) {
            throw new AssertionError(e);
        }
        measured("deoptimised", Chains::outer); // invalidates
    }

    static void deoptimised() throws InterruptedException {
        Runnable[] others = { () -> noise++, () -> noise--, () -> noise += 2 };
        for (int i = 0; i < 10 * WARM_UP_CALLS; i++)
            assume(others[i % others.length]);
        Thread.sleep(100);
        assume(Chains::invalidate); // deoptimised
    }

    static void measured(String name, IntConsumer work) {
        for (int i = 0; i < WARM_UP_CALLS; i++)
            work.accept(2);
        // A sample on the way into or out of a call has another chain, so aim for a single call.
        long rounds = ROUNDS / 2, took = 0;
        while (took < TRIAL_MILLIS) {
            long start = cpuMillis();
            work.accept((int) (rounds *= 2));
            took = cpuMillis() - start;
        }
        nameThread(name);
        for (long left = millis; left > 0; left -= took) {
            rounds = Math.max(ROUNDS, Math.min(rounds * (left + left / 4) / took, Integer.MAX_VALUE));
            long start = cpuMillis();
            work.accept((int) rounds); // measured
            took = Math.max(cpuMillis() - start, 1);
        }
        nameThread("aside");
    }

    static void inVirtualThread(Runnable work) throws Exception {
        Object builder = Thread.class.getMethod("ofVirtual").invoke(null);
        Object factory = Class.forName("java.lang.Thread$Builder").getMethod("factory").invoke(builder);
        Thread thread = ((ThreadFactory) factory).newThread(work);
        thread.start();
        thread.join();
    }

    static void resumed(int depth) {
        if (depth == 1) {
            Thread.yield();
            measured("resumed", Chains::outer); // resumed
        } else {
            resumed(depth - 1); // resumes
        }
    }

    static void crowd() throws InterruptedException {
        Thread[] threads = new Thread[24];
        for (int i = 0; i < threads.length; i++) {
            threads[i] = new Thread(() -> { while (cpuMillis() < millis) outer(5 * ROUNDS); }, "worker-" + i);
            threads[i].start();
        }
        for (Thread thread : threads)
            thread.join();
    }

    static void run(String mode) throws Exception {
        IntConsumer work;
        switch (mode) {
        case "calls": work = Chains::outer; break;
        case "deep": work = Chains::deep; break;
        case "dispatch": work = Chains::dispatch; break;
        case "intrinsic": work = Chains::copy; break;
        case "vm": work = Chains::intoVm; break;
        case "down": work = Chains::down; break;
        case "up": work = Chains::up; break;
        case "deoptimised": deoptimised(); return; // runs apart
        case "virtual": inVirtualThread(() -> measured(mode, Chains::outer)); return; // virtual
        case "resumed": inVirtualThread(() -> resumed(100)); return; // parks
        case "crowd": crowd(); return;
        default: throw new IllegalArgumentException(mode);
        }
        measured(mode, work); // runs
    }

    public static void main(String[] args) throws Exception {
        System.load(args[0]);
        millis = Long.parseLong(args[1]);
        System.out.println("started");
        for (int i = 2; i < args.length; i++)
            run(args[i]); // main
    }
}
