// Runs javac again and again on the files that it is given.
import java.util.ArrayList;
import java.util.List;
import javax.tools.ToolProvider;

public class Compiling {
  public static void main(String[] files) {
    List<String> words = new ArrayList<>(List.of("-d", "classes", "-nowarn"));
    words.addAll(List.of(files));
    for (int round = 0; ToolProvider.getSystemJavaCompiler().run(null, null, null, words.toArray(String[]::new)) == 0; round++) {
      if (round == 3) System.out.println("ready");
    }
  }
}
