import java.io.IOException;
import java.net.URI;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RawLocalFileSystem;

/**
 * The local disk as plain:///. Like Azure's filesystem, it never renames onto an existing file. It
 * has no AbstractFileSystem binding either.
 */
public class PlainFileSystem extends RawLocalFileSystem {
  static {
    useStatIfAvailable();
  }

  @Override
  public URI getUri() {
    return URI.create("plain:///");
  }

  @Override
  public boolean rename(Path from, Path to) throws IOException {
    return !pathToFile(to).isFile() && super.rename(from, to);
  }
}
