import java.io.File;
import java.io.FileOutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.http.server.HttpFSServerWebServer;
import org.apache.hadoop.hdfs.MiniDFSCluster;

/** Takes a data folder, the NameNode's HTTP port and HttpFS's port. All bind to loopback. */
public class MiniHdfs {
  public static void main(String[] args) throws Exception {
    Configuration settings = new Configuration(false);
    settings.set("dfs.replication", "1");
    // Closing a file otherwise waits 400 ms whenever the block's report is a moment late.
    settings.set("dfs.client.block.write.locateFollowingBlock.initial.delay.ms", "10");
    settings.set("dfs.client.block.write.locateFollowingBlock.retries", "12");
    Configuration all = new Configuration();
    all.addResource(settings);
    MiniDFSCluster cluster =
        new MiniDFSCluster.Builder(all, new File(args[0], "data")).nameNodeHttpPort(Integer.parseInt(args[1])).build();
    cluster.waitActive();

    settings.set("fs.defaultFS", cluster.getURI().toString());
    settings.writeXml(new FileOutputStream(new File(args[0], "core-site.xml")));
    Files.writeString(Path.of(args[0], "httpfs-signature.secret"), "for the tests");
    for (String kind : new String[] {"home", "config", "log", "temp"}) {
      System.setProperty("httpfs." + kind + ".dir", args[0]);
    }
    Configuration address = new Configuration(false);
    address.set("httpfs.http.hostname", "127.0.0.1");
    address.set("httpfs.http.port", args[2]);
    // The rules for proxy users are one per JVM, and HttpFS replaces those of the NameNode with its own.
    address.set("httpfs.proxyuser.hdfs.hosts", "*");
    address.set("httpfs.proxyuser.hdfs.users", "*");
    address.set("hadoop.http.temp.dir", args[0] + "/httpfs");
    address.writeXml(new FileOutputStream(new File(args[0], "httpfs-site.xml")));
    System.setProperty("httpfs.http.hostname", "127.0.0.1");
    System.setProperty("httpfs.http.port", args[2]);
    HttpFSServerWebServer.main(new String[0]);
  }
}
