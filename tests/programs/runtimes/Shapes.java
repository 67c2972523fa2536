// Usage: java Shapes.java SHAPE
//
// Prints "ready", and then keeps its stack in one shape until it is killed. Tests know its lines by their comments.
import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.net.ServerSocket;
import java.net.InetAddress;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.locks.LockSupport;

public class Shapes {
  static volatile long sink;

  public static void main(String[] arguments) throws Exception {
    switch (arguments[0]) {
      case "library" -> library(new int[0][], "");
      case "upcall" -> Class.forName("Shapes$Initialized", true, Shapes.class.getClassLoader());
      case "blocked" -> blocked();
      case "calls" -> calls();
      case "deoptimized" -> deoptimized();
      case "unloaded" -> unloaded();
      case "sines" -> sines();
      default -> throw new IllegalArgumentException(arguments[0]);
    }
  }

  static void ready() { System.out.println("ready"); }

  public static void spin(long count) {
    long n = sink;
    for (long i = 0; i < count; i++) n = n * 31 + (n >>> 7); // spinning
    sink = n;
  }

  static class SlowKey {
    @Override public int hashCode() {
      spin(100_000); // hashing
      return 0;
    }
  }

  static void library(int[][] unused, String alsoUnused) {
    Map<Object, Object> map = new HashMap<>(Map.of(1, 2));
    Runnable lookUp = () -> map.get(new SlowKey()); // looking up
    ready();
    while (true) lookUp.run(); // running
  }

  // The JVM runs this from inside a native method.
  static class Initialized {
    static {
      ready();
      while (sink != -1) spin(100_000);
    }
  }

  static void sleeps() throws InterruptedException { Thread.sleep(1_000_000); }
  static void parks() { while (true) LockSupport.park(); }
  static void accepts() throws IOException { new ServerSocket(0, 1, InetAddress.getLoopbackAddress()).accept(); }
  static void locks() { synchronized (Shapes.class) { sink++; } }
  static void naps() throws InterruptedException { while (true) Thread.sleep(5); }

  interface Job { void run() throws Exception; }

  static void start(Job job) {
    new Thread(() -> {
      try {
        job.run();
      } catch (Exception failure) {
        throw new IllegalStateException(failure);
      }
    }).start();
  }

  static synchronized void blocked() throws Exception {
    for (Job job : new Job[] {Shapes::sleeps, Shapes::parks, Shapes::accepts, Shapes::locks}) start(job);
    Thread.sleep(300);
    ready();
    naps();
  }

  // Tiny methods behind an interface, so that most of the time goes to entering and leaving frames.
  interface Step { long take(Step[] steps, int depth); }
  static long next(Step[] steps, int depth) { return depth == steps.length ? 0 : steps[depth].take(steps, depth + 1); }
  static class First implements Step { public long take(Step[] steps, int depth) { return next(steps, depth) + 1; } }
  static class Second implements Step { public long take(Step[] steps, int depth) { return next(steps, depth) + 2; } }
  static class Third implements Step { public long take(Step[] steps, int depth) { return next(steps, depth) + 3; } }

  static void calls() {
    Step[] steps = {new First(), new Second(), new Third()};
    ready();
    while (true) sink = next(steps, 0);
  }

  // Once Derived is loaded, the compiled `outer` is invalid. It stays on the stack, to be replaced when it is returned to.
  static class Base { int value() { return 1; } }
  static class Derived extends Base { @Override int value() { return 2; } }
  static Base base = new Base();
  static Job[] jobs = {() -> sink++, () -> sink--, () -> sink += 2};

  static void outer(Job job) throws Exception { inner(job); }
  static void inner(Job job) throws Exception {
    sink += base.value();
    job.run(); // invalidated
    sink += base.value();
  }

  static void deoptimized() throws Exception {
    for (int i = 0; i < 300_000; i++) outer(jobs[i % 3]);
    outer(() -> {
      Class.forName("Shapes$Derived", true, Shapes.class.getClassLoader());
      ready();
      while (true) spin(100_000);
    });
  }

  // Classes of one size come and go, so each may get the memory of the last. Even is called only by even, and Odds by odds.
  static class Loader extends ClassLoader {
    Runnable make(String name) throws Exception {
      ByteArrayOutputStream bytes = new ByteArrayOutputStream();
      DataOutputStream out = new DataOutputStream(bytes);
      out.writeInt(0xcafebabe);
      out.writeInt(50);
      String[] texts = {name, "Shapes$Spinner", "run", "<init>", "()V", "Code"};
      out.writeShort(texts.length + 7);
      for (String text : texts) {
        out.write(1);
        out.writeUTF(text);
      }
      // Two classes, and the constructor and `run` of the second.
      out.write(new byte[] {7, 0, 1, 7, 0, 2, 12, 0, 4, 0, 5, 12, 0, 3, 0, 5, 10, 0, 8, 0, 9, 10, 0, 8, 0, 10});
      for (int word : new int[] {0x21, 7, 8, 0, 0, 2}) out.writeShort(word);
      for (int[] method : new int[][] {{4, 11}, {3, 12}}) {
        for (int word : new int[] {1, method[0], 5, 1, 6, 0, 17, 1, 1, 0, 5}) out.writeShort(word);
        out.write(new byte[] {0x2a, (byte) 0xb7, 0, (byte) method[1], (byte) 0xb1, 0, 0, 0, 0}); // super.METHOD()
      }
      out.writeShort(0);
      return (Runnable) defineClass(name, bytes.toByteArray(), 0, bytes.size()).getConstructor().newInstance();
    }

    Loader() { super(Shapes.class.getClassLoader()); }
  }

  public static class Spinner implements Runnable { public void run() { spin(1000); } }

  static void even() throws Exception { repeat(new Loader().make("Even")); }
  static void odds() throws Exception { repeat(new Loader().make("Odds")); }
  static void repeat(Runnable job) throws InterruptedException {
    for (long end = System.nanoTime() + 100_000_000; System.nanoTime() < end; ) job.run();
    Thread.sleep(500);
  }

  static void unloaded() throws Exception {
    ready();
    while (true) {
      even();
      System.gc();
      odds();
      System.gc();
    }
  }

  static void sines() {
    ready();
    for (double x = 1; ; x++) sink = (long) Math.sin(x);
  }
}
