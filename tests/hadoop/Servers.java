import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.api.ThriftHiveMetastore;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.MiniYARNCluster;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TServerSocket;

/** HDFS, YARN and a Hive metastore on loopback. They write conf/, and run until input closes. */
class Servers {
  static final String HOST = "127.0.0.1";

  public static void main(String[] arguments) {
    try {
      Path folder = Path.of("").toAbsolutePath();
      var hdfs = new MiniDFSCluster.Builder(new Configuration(), folder.resolve("hdfs").toFile());
      Configuration storage = hdfs.build().getConfiguration(0);
      Configuration all = startYarn(storage);
      all.set("hive.metastore.uris", startMetastore(storage.get("fs.defaultFS")));
      writeForClients(all, Files.createDirectory(folder.resolve("conf")));
      System.out.println("The servers are up.");
      System.in.read();
    } catch (Throwable failure) {
      failure.printStackTrace();
    }
    Runtime.getRuntime().halt(0);
  }

  static Configuration startYarn(Configuration storage) throws Exception {
    var conf = new YarnConfiguration(storage);
    conf.set("yarn.nodemanager.resource.memory-mb", "8192");
    conf.set("yarn.minicluster.yarn.nodemanager.resource.memory-mb", "8192");
    conf.set("yarn.scheduler.minimum-allocation-mb", "128");
    conf.set("yarn.scheduler.capacity.root.queues", "default");
    conf.set("yarn.scheduler.capacity.root.default.capacity", "100");
    conf.set("yarn.scheduler.capacity.maximum-am-resource-percent", "1");
    conf.set("yarn.nodemanager.disk-health-checker.enable", "false");
    conf.set("yarn.nodemanager.admin-env", "JAVA_HOME=" + System.getProperty("java.home"));
    // Without the first of these, a minicluster enforces no limit.
    conf.set("yarn.minicluster.control-resource-monitoring", "true");
    conf.set("yarn.nodemanager.pmem-check-enabled", "true");
    conf.set("yarn.nodemanager.vmem-check-enabled", "false");
    // By default YARN leaves the limit to cgroups, which a minicluster does not set up.
    conf.set("yarn.nodemanager.resource.memory.enforced", "false");
    conf.set("yarn.nodemanager.container-monitor.interval-ms", "1000");
    var yarn = new MiniYARNCluster("yarn", 1, 1, 1);
    yarn.init(conf);
    yarn.start();
    if (!yarn.waitForNodeManagersToConnect(60_000)) throw new Exception("No node has joined YARN.");
    return yarn.getConfig();
  }

  /** Hive's own main would listen on every interface. Returns the address. */
  static String startMetastore(String filesystem) throws Exception {
    var conf = new HiveConf();
    conf.set("fs.defaultFS", filesystem);
    conf.set("hive.metastore.warehouse.dir", filesystem + "/warehouse");
    conf.set("javax.jdo.option.ConnectionURL", "jdbc:derby:memory:metastore;create=true");
    conf.set("datanucleus.schema.autoCreateAll", "true");
    conf.set("hive.metastore.schema.verification", "false");
    var handler = HiveMetaStore.newRetryingHMSHandler("metastore", conf, true);
    var socket = new TServerSocket(new InetSocketAddress(HOST, 0));
    var server = new TThreadPoolServer(
        new TThreadPoolServer.Args(socket).processor(new ThriftHiveMetastore.Processor<>(handler)));
    new Thread(server::serve).start();
    return "thrift://" + HOST + ":" + socket.getServerSocket().getLocalPort();
  }

  static void writeForClients(Configuration all, Path folder) throws Exception {
    var client = new Configuration(false);
    all.getValByRegex("^(fs.defaultFS|hive.metastore.uris"
        + "|yarn.resourcemanager.(scheduler.|webapp.)?address)$").forEach(client::set);
    client.set("dfs.replication", "1");
    try (var file = Files.newOutputStream(folder.resolve("core-site.xml"))) {
      client.writeXml(file);
    }
    Files.copy(folder.resolve("core-site.xml"), folder.resolve("yarn-site.xml"));
  }
}
