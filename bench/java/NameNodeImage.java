import java.io.BufferedOutputStream;
import java.io.DataOutputStream;
import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import org.apache.hadoop.hdfs.server.namenode.FSImageUtil;
import org.apache.hadoop.hdfs.server.namenode.FsImageProto.FileSummary;
import org.apache.hadoop.hdfs.server.namenode.FsImageProto.INodeDirectorySection.DirEntry;
import org.apache.hadoop.hdfs.server.namenode.FsImageProto.INodeSection;
import org.apache.hadoop.hdfs.server.namenode.FsImageProto.INodeSection.INode;
import org.apache.hadoop.hdfs.server.namenode.FsImageProto.NameSystemSection;
import org.apache.hadoop.hdfs.server.namenode.FsImageProto.StringTableSection;
import org.apache.hadoop.hdfs.server.namenode.NameNodeLayoutVersion;
import org.apache.hadoop.hdfs.util.MD5FileUtils;
import org.apache.hadoop.thirdparty.protobuf.ByteString;

/**
 * Usage: IMAGE FILES. Replaces a new NameNode's image with one of empty files, 1,000 to a directory
 * and named like /d0000012/file-000012345. Creating ten million through RPC would take half an hour.
 */
public final class NameNodeImage {
  private static final long ROOT = 16385;
  private static final int WIDTH = 1000;
  /** The first string as owner, the second as group, and a mode. */
  private static final long PERMISSION = 1L << 40 | 2L << 16 | 0755;

  private final FileOutputStream file;
  private final DataOutputStream out;
  private final FileSummary.Builder summary = FileSummary.newBuilder();
  private final long now = System.currentTimeMillis();
  private final long files;
  private final long dirs;

  private NameNodeImage(File image, long files) throws IOException {
    file = new FileOutputStream(image);
    out = new DataOutputStream(new BufferedOutputStream(file, 1 << 20));
    this.files = files;
    dirs = (files + WIDTH - 1) / WIDTH;
  }

  public static void main(String[] args) throws Exception {
    File image = new File(args[0]);
    new NameNodeImage(image, Long.parseLong(args[1])).write();
    MD5FileUtils.saveMD5File(image, MD5FileUtils.computeMd5ForFile(image));
  }

  private void write() throws Exception {
    out.write(FSImageUtil.MAGIC_HEADER);
    section("NS_INFO", () -> NameSystemSection.newBuilder()
        .setGenstampV1(1000).setGenstampV2(1000).setLastAllocatedBlockId(1 << 30)
        .setTransactionId(0).build().writeDelimitedTo(out));
    section("INODE", this::inodes);
    section("INODE_DIR", this::entries);
    section("STRING_TABLE", this::strings);
    summary.setOndiskVersion(FSImageUtil.FILE_VERSION);
    summary.setLayoutVersion(NameNodeLayoutVersion.CURRENT_LAYOUT_VERSION);
    long start = position();
    summary.build().writeDelimitedTo(out);
    out.writeInt((int) (position() - start));
    out.close();
  }

  private void inodes() throws IOException {
    INodeSection.newBuilder().setLastInodeId(fileId(files - 1)).setNumInodes(1 + dirs + files)
        .build().writeDelimitedTo(out);
    var directory = INodeSection.INodeDirectory.newBuilder()
        .setModificationTime(now).setPermission(PERMISSION).setNsQuota(-1).setDsQuota(-1).build();
    var empty = INodeSection.INodeFile.newBuilder()
        .setModificationTime(now).setAccessTime(now).setPermission(PERMISSION)
        .setReplication(3).setPreferredBlockSize(128 << 20).build();
    var root = directory.toBuilder().setNsQuota(Long.MAX_VALUE);
    inode(INode.Type.DIRECTORY, ROOT, "").setDirectory(root).build().writeDelimitedTo(out);
    for (long dir = 0; dir < dirs; dir++) {
      inode(INode.Type.DIRECTORY, ROOT + 1 + dir, "d" + padded(dir, 7))
          .setDirectory(directory).build().writeDelimitedTo(out);
    }
    for (long i = 0; i < files; i++) {
      inode(INode.Type.FILE, fileId(i), "file-" + padded(i, 9))
          .setFile(empty).build().writeDelimitedTo(out);
    }
  }

  private void entries() throws IOException {
    children(ROOT, ROOT + 1, ROOT + 1 + dirs);
    for (long dir = 0; dir < dirs; dir++) {
      children(ROOT + 1 + dir, fileId(dir * WIDTH), fileId(Math.min(files, (dir + 1) * WIDTH)));
    }
  }

  private void children(long parent, long first, long end) throws IOException {
    DirEntry.Builder entry = DirEntry.newBuilder().setParent(parent);
    for (long id = first; id < end; id++) entry.addChildren(id);
    entry.build().writeDelimitedTo(out);
  }

  private void strings() throws IOException {
    String[] strings = {System.getProperty("user.name"), "supergroup"};
    StringTableSection.newBuilder().setNumEntry(strings.length).build().writeDelimitedTo(out);
    for (int i = 0; i < strings.length; i++) {
      StringTableSection.Entry.newBuilder().setId(i + 1).setStr(strings[i])
          .build().writeDelimitedTo(out);
    }
  }

  private void section(String name, Rounds.Action body) throws Exception {
    long start = position();
    body.run();
    summary.addSections(FileSummary.Section.newBuilder()
        .setName(name).setOffset(start).setLength(position() - start));
  }

  private long position() throws IOException {
    out.flush();
    return file.getChannel().position();
  }

  private long fileId(long index) {
    return ROOT + 1 + dirs + index;
  }

  private static INode.Builder inode(INode.Type type, long id, String name) {
    return INode.newBuilder().setType(type).setId(id).setName(ByteString.copyFromUtf8(name));
  }

  /** Names in the order of their numbers, as a NameNode saves them. String.format is too slow. */
  private static String padded(long number, int digits) {
    String text = Long.toString(number);
    return "0".repeat(digits - text.length()) + text;
  }
}
