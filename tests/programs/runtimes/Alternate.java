// Usage: java Alternate.java SECONDS [ROUNDS]
//
// Prints "ready", and then turns from one chain of calls to another every few microseconds: main calls a0, which calls
// a1, and so on to a20, and then the same for b0 to b20. Any other order of those names in a stack is impossible. It ends
// after the seconds, or after so many thousands of turns.
public class Alternate {
  static volatile long sink;

  public static void main(String[] arguments) {
    long end = System.nanoTime() + (long) (Double.parseDouble(arguments[0]) * 1e9);
    long rounds = arguments.length > 1 ? Long.parseLong(arguments[1]) : -1;
    System.out.println("ready");
    while (System.nanoTime() < end && rounds-- != 0) {
      for (int turn = 0; turn < 1000; turn++) {
        sink = a0(turn);
        sink = b0(turn);
      }
    }
  }

  static long a0(long n) { return a1(n) + 1; }
  static long a1(long n) { return a2(n) + 1; }
  static long a2(long n) { return a3(n) + 1; }
  static long a3(long n) { return a4(n) + 1; }
  static long a4(long n) { return a5(n) + 1; }
  static long a5(long n) { return a6(n) + 1; }
  static long a6(long n) { return a7(n) + 1; }
  static long a7(long n) { return a8(n) + 1; }
  static long a8(long n) { return a9(n) + 1; }
  static long a9(long n) { return a10(n) + 1; }
  static long a10(long n) { return a11(n) + 1; }
  static long a11(long n) { return a12(n) + 1; }
  static long a12(long n) { return a13(n) + 1; }
  static long a13(long n) { return a14(n) + 1; }
  static long a14(long n) { return a15(n) + 1; }
  static long a15(long n) { return a16(n) + 1; }
  static long a16(long n) { return a17(n) + 1; }
  static long a17(long n) { return a18(n) + 1; }
  static long a18(long n) { return a19(n) + 1; }
  static long a19(long n) { return a20(n) + 1; }
  static long a20(long n) {
    for (long i = 0; i < 2000; i++) n = n * 31 + (n >>> 7);
    return n;
  }

  static long b0(long n) { return b1(n) + 1; }
  static long b1(long n) { return b2(n) + 1; }
  static long b2(long n) { return b3(n) + 1; }
  static long b3(long n) { return b4(n) + 1; }
  static long b4(long n) { return b5(n) + 1; }
  static long b5(long n) { return b6(n) + 1; }
  static long b6(long n) { return b7(n) + 1; }
  static long b7(long n) { return b8(n) + 1; }
  static long b8(long n) { return b9(n) + 1; }
  static long b9(long n) { return b10(n) + 1; }
  static long b10(long n) { return b11(n) + 1; }
  static long b11(long n) { return b12(n) + 1; }
  static long b12(long n) { return b13(n) + 1; }
  static long b13(long n) { return b14(n) + 1; }
  static long b14(long n) { return b15(n) + 1; }
  static long b15(long n) { return b16(n) + 1; }
  static long b16(long n) { return b17(n) + 1; }
  static long b17(long n) { return b18(n) + 1; }
  static long b18(long n) { return b19(n) + 1; }
  static long b19(long n) { return b20(n) + 1; }
  static long b20(long n) {
    for (long i = 0; i < 2000; i++) n = n * 31 + (n >>> 7);
    return n;
  }
}
