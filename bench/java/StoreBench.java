import java.io.InputStream;
import java.io.OutputStream;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;

/**
 * The workloads of `dfs bench`, under the same figure names.
 *
 * <p>Usage: (hdfs | FILER MASTER) WORKLOAD [--option=value]... The options are those of `dfs bench`,
 * with sizes in bytes and times in "ms". It always reports as that does with --progress.
 */
public final class StoreBench {
  private static final int MIB = 1 << 20;
  private static final int PERIOD = 61 * MIB;
  private static final int LARGEST_SMALL_FILE = 32 * MIB;
  private static final long WORTH_RECLAIMING = 512 * MIB;
  private static final int COMPARED_WHEN_TIMED = 64;

  private final Store store;
  private final Map<String, String> options;
  private final Rounds rounds;
  private final SplittableRandom random;
  private final byte[] contents = new byte[PERIOD];
  private final String top = "/bench-" + System.nanoTime();
  private int pathsGiven;

  private StoreBench(Store store, Map<String, String> options) {
    this.store = store;
    this.options = options;
    int runs = (int) number("--runs", "3");
    rounds = new Rounds(runs, seconds("--warm-up"), options.remove("--prepare"));
    random = new SplittableRandom(number("--seed", "" + System.nanoTime()));
    random.nextBytes(contents);
  }

  public static void main(String[] args) {
    Rounds.exitAfter(() -> {
      boolean isHdfs = args[0].equals("hdfs");
      int workload = isHdfs ? 1 : 2;
      Map<String, String> options = new HashMap<>();
      for (String option : Arrays.copyOfRange(args, workload + 1, args.length)) {
        String[] parts = option.split("=", 2);
        if (!option.equals("--progress")) options.put(parts[0], parts[1]);
      }
      Store store = isHdfs ? new HdfsStore() : new FilerStore(args[0], args[1]);
      StoreBench bench = new StoreBench(store, options);
      switch (args[workload]) {
        case "write" -> bench.writeLarge();
        case "read" -> bench.readLarge();
        case "metadata" -> bench.metadata();
        case "small" -> bench.smallFiles();
        default -> throw new IllegalArgumentException(args[workload]);
      }
      Rounds.check(options.isEmpty(), "unknown options: " + options);
    });
  }

  private void writeLarge() throws Exception {
    long size = number("--size", "1073741824");
    long[] replications = numbers("--replication", "3,1");
    List<String> written = new ArrayList<>();
    rounds.repeat(() -> {
      if (size >= WORTH_RECLAIMING && !written.isEmpty()) {
        while (!written.isEmpty()) store.delete(written.remove(0));
        store.reclaim();
      }
      for (long replication : replications) {
        String path = newPath();
        long start = rounds.begin();
        write(path, (int) replication, 0, size);
        throughput("write_" + sizeName(size) + "_r" + replication, size, start);
        if (pathsGiven == 1) read(path, 0, size, false);
        written.add(path);
      }
    });
    for (String path : written) store.delete(path);
  }

  private void readLarge() throws Exception {
    long size = number("--size", "1073741824");
    double time = seconds("--time");
    String path = newPath();
    write(path, 1, 0, size);
    new ProcessBuilder("sync").start().waitFor(); // Or the reads would compete with write-back.
    rounds.repeat(() -> {
      long start = rounds.begin();
      read(path, 0, size, rounds.isWarm);
      throughput("read_" + sizeName(size), size, start);
    });
    try (Store.RandomReader reader = store.openRandom(path)) {
      rounds.repeat(() -> {
        readAtRandom(reader, size, new byte[4096], time);
        readAtRandom(reader, size, new byte[MIB], time);
      });
    }
    store.delete(path);
  }

  private void readAtRandom(Store.RandomReader reader, long size, byte[] buffer, double time)
      throws Exception {
    String name = "pread_" + sizeName(buffer.length);
    List<Long> nanos = new ArrayList<>();
    long start = rounds.begin();
    while (nanos.isEmpty() || Rounds.secondsSince(start) < time) {
      long offset = random.nextLong(size / buffer.length) * buffer.length;
      long began = System.nanoTime();
      reader.readFully(offset, buffer);
      nanos.add(System.nanoTime() - began);
      compare(offset, buffer, buffer.length, rounds.isWarm);
    }
    rounds.sample(name, "ops/s", nanos.size() / Rounds.secondsSince(start));
    nanos.sort(null);
    for (int percent : new int[] {50, 99}) {
      rounds.sample(name + "_p" + percent, "us", nanos.get(nanos.size() * percent / 100) / 1e3);
    }
  }

  private void metadata() throws Exception {
    List<Rounds.Load> loads = loads();
    String below = "/deep".repeat((int) number("--depth", "0"));
    long width = number("--width", "1000");
    String listed = newDirectory(below);
    create(new Rounds.Load(32, width, Double.MAX_VALUE), listed);
    rounds.repeat(() -> {
      for (Rounds.Load load : rounds.isWarm ? loads : loads.subList(0, 1)) {
        String dir = newDirectory(below);
        long dirs = rounds.rate("mkdir", load, i -> store.mkdir(dir + "/d" + i));
        long files = create(new Rounds.Load(load.callers(), load.calls(), load.seconds() * 1.5), dir);
        long first = random.nextLong(files);
        rounds.rate("stat", load, i -> store.stat(dir + "/f" + (first + i) % files));
        rounds.rate("list" + width, load, i -> expectEntries(listed, width));
        long moved = rounds.rate(
            "rename", load.atMost(files), i -> store.rename(dir + "/f" + i, dir + "/g" + i));
        long deleted = rounds.rate("delete", load.atMost(moved), i -> store.delete(dir + "/g" + i));
        expectEntries(dir, dirs + files - deleted);
      }
    });
  }

  private long create(Rounds.Load load, String dir) throws Exception {
    return rounds.rate("create", load, i -> write(dir + "/f" + i, 3, 0, 0));
  }

  private void expectEntries(String dir, long wanted) throws Exception {
    int found = store.list(dir);
    if (found != wanted) throw new IllegalStateException(dir + ": " + found + ", not " + wanted);
  }

  private void smallFiles() throws Exception {
    List<Rounds.Load> loads = loads();
    long[] sizes = numbers("--size", "4096");
    rounds.repeat(() -> {
      for (Rounds.Load load : rounds.isWarm ? loads : loads.subList(0, 1)) {
        for (long size : sizes) {
          String dir = newDirectory("");
          long files = rounds.rate(
              "write_" + sizeName(size) + "_r3", load, i -> write(dir + "/f" + i, 3, startOf(i), size));
          rounds.rate("read_" + sizeName(size), load,
              i -> read(dir + "/f" + i % files, startOf(i % files), size, rounds.isWarm));
        }
      }
    });
  }

  /** Where in the contents a small file starts, so that neighbours differ. */
  private static long startOf(long file) {
    return file * 64 % (PERIOD - LARGEST_SMALL_FILE);
  }

  private void write(String path, int replication, long from, long length) throws Exception {
    try (OutputStream out = store.create(path, replication, length)) {
      for (long at = 0; at < length; at += MIB) {
        out.write(contents, (int) ((from + at) % PERIOD), (int) Math.min(MIB, length - at));
      }
    }
  }

  private void read(String path, long from, long length, boolean isTimed) throws Exception {
    byte[] buffer = new byte[(int) Math.min(MIB, length + 1)];
    long total = 0;
    try (InputStream in = store.open(path)) {
      for (int count; (count = in.read(buffer)) >= 0; total += count) {
        compare(from + total, buffer, count, isTimed);
      }
    }
    if (total != length) throw new IllegalStateException(path + ": " + total + ", not " + length);
  }

  private void compare(long offset, byte[] found, int count, boolean isTimed) {
    int end = isTimed ? Math.min(count, COMPARED_WHEN_TIMED) : count;
    for (int at = 0, step; at < end; at += step) {
      int start = (int) ((offset + at) % PERIOD);
      step = Math.min(end - at, PERIOD - start);
      Rounds.check(Arrays.equals(found, at, at + step, contents, start, start + step), "wrong bytes");
    }
  }

  private void throughput(String name, long size, long start) {
    rounds.sample(name, "MiB/s", (double) size / MIB / Rounds.secondsSince(start));
  }

  private String newPath() {
    return top + "/" + ++pathsGiven;
  }

  private String newDirectory(String below) throws Exception {
    String dir = newPath() + below;
    store.mkdir(dir);
    return dir;
  }

  private static String sizeName(long bytes) {
    String[] units = {"GiB", "GB", "MiB", "MB", "KiB"};
    long[] sizes = {1 << 30, 1_000_000_000, 1 << 20, 1_000_000, 1 << 10};
    for (int i = 0; i < units.length; i++) {
      if (bytes > 0 && bytes % sizes[i] == 0) return bytes / sizes[i] + units[i];
    }
    return bytes + "B";
  }

  private List<Rounds.Load> loads() {
    double time = seconds("--time");
    return Arrays.stream(numbers("--callers", "32,1"))
        .mapToObj(callers -> new Rounds.Load((int) callers, Long.MAX_VALUE, time))
        .toList();
  }

  private String take(String option, String otherwise) {
    return options.containsKey(option) ? options.remove(option) : otherwise;
  }

  private long[] numbers(String option, String otherwise) {
    return Arrays.stream(take(option, otherwise).split(",")).mapToLong(Long::parseLong).toArray();
  }

  private long number(String option, String otherwise) {
    return Long.parseLong(take(option, otherwise));
  }

  private double seconds(String option) {
    return Long.parseLong(take(option, "1000ms").replace("ms", "")) / 1e3;
  }
}
