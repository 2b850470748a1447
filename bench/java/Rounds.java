import java.util.Collections;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicLong;

/** How samples are taken, and the lines that report them, as in `dfs bench --progress`. */
final class Rounds {
  interface Action {
    void run() throws Exception;
  }

  interface Call {
    void run(long index) throws Exception;
  }

  record Load(int callers, long calls, double seconds) {
    Load atMost(long fewer) {
      return new Load(callers, fewer, seconds);
    }
  }

  private final int runs;
  private final double warmUpSeconds;
  private final String prepare;
  private final ExecutorService pool = Executors.newCachedThreadPool();
  boolean isWarm;

  Rounds(int runs, double warmUpSeconds, String prepare) {
    this.runs = runs;
    this.warmUpSeconds = warmUpSeconds;
    this.prepare = prepare;
  }

  void repeat(Action round) throws Exception {
    for (long start = System.nanoTime(); secondsSince(start) < warmUpSeconds; ) round.run();
    isWarm = true;
    for (int i = 0; i < runs; i++) round.run();
    isWarm = false;
  }

  long begin() throws Exception {
    if (isWarm && prepare != null) {
      int status = new ProcessBuilder("sh", "-c", prepare).inheritIO().start().waitFor();
      check(status == 0, prepare + " failed");
    }
    if (isWarm) System.out.println("begin");
    return System.nanoTime();
  }

  void sample(String name, String unit, double value) {
    if (isWarm) System.out.println("sample " + name + " " + unit + " " + value);
  }

  /** Makes the call with 0, 1, 2 and so on, and returns how many were made: at least one. */
  long rate(String name, Load load, Call call) throws Exception {
    AtomicLong next = new AtomicLong();
    long start = begin();
    Callable<Void> caller = () -> {
      for (long i; (i = next.getAndIncrement()) < load.calls; ) {
        call.run(i);
        if (secondsSince(start) >= load.seconds) break;
      }
      return null;
    };
    for (Future<Void> end : pool.invokeAll(Collections.nCopies(load.callers, caller))) end.get();
    long calls = Math.min(next.get(), load.calls);
    sample(name + "_t" + load.callers, "ops/s", calls / secondsSince(start));
    return calls;
  }

  /** Ends the JVM with the outcome of the work, whatever threads are left. */
  static void exitAfter(Action work) {
    try {
      work.run();
      System.exit(0);
    } catch (Throwable failure) {
      failure.printStackTrace();
      System.exit(1);
    }
  }

  static void check(boolean ok, String problem) {
    if (!ok) throw new IllegalStateException(problem);
  }

  static double secondsSince(long start) {
    return (System.nanoTime() - start) / 1e9;
  }
}
