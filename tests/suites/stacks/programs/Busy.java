// Spends its time in one method, which calls the class library and allocates.
import java.lang.management.ManagementFactory;
import java.util.HashMap;

public class Busy {
  static long the_hot_function(long nanoseconds) {
    var clock = ManagementFactory.getThreadMXBean();
    var counts = new HashMap<String, Long>();
    while (clock.getCurrentThreadCpuTime() < nanoseconds) {
      for (int number = 0; number < 200000; number++) counts.merge("k" + number * 7919 % 1000, 1L, Long::sum);
    }
    return counts.size();
  }

  public static void main(String[] arguments) {
    System.out.println(the_hot_function(4_000_000_000L));
  }
}
