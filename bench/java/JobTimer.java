import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;

/**
 * Takes the arguments RUNS (JOB FIGURE)... Each job reads /input/FIGURE and writes /output/FIGURE,
 * once to warm the JVM and then RUNS times.
 */
final class JobTimer {
  interface Engine {
    void run(String job, String input, String output) throws Exception;
  }

  private static final double ONE_ROUND = 0.01;

  static void measure(String[] args, Engine engine) throws Exception {
    FileSystem fs = FileSystem.get(new Configuration());
    Rounds rounds = new Rounds(Integer.parseInt(args[0]), ONE_ROUND, "sync");
    for (int i = 1; i < args.length; i += 2) {
      String job = args[i];
      String figure = args[i + 1];
      rounds.repeat(() -> {
        fs.delete(new Path("/output/" + figure), true);
        long start = rounds.begin();
        engine.run(job, "/input/" + figure, "/output/" + figure);
        rounds.sample(figure, "s", Rounds.secondsSince(start));
      });
    }
  }
}
