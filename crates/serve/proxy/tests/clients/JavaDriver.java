import static com.datastax.oss.driver.api.core.config.DefaultDriverOption.*;

import com.datastax.oss.driver.api.core.CqlSession;
import com.datastax.oss.driver.api.core.DriverException;
import com.datastax.oss.driver.api.core.config.DriverConfigLoader;
import com.datastax.oss.driver.api.core.cql.*;
import java.net.InetSocketAddress;
import java.nio.file.*;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import java.time.Duration;
import java.util.*;
import java.util.stream.*;
import javax.net.ssl.*;

/**
 * Works through a proxy with the Java driver, and prints the hosts that the driver is connected to.
 * For each line of input it does so again.
 *
 * <p>Arguments: HOST PORT KEYSPACE, and for TLS and a login also CA_FILE USER PASSWORD_FILE.
 */
public class JavaDriver {
  public static void main(String[] args) throws Exception {
    var patient = Duration.ofSeconds(60);
    var config = DriverConfigLoader.programmaticBuilder()
        .withString(PROTOCOL_COMPRESSION, "lz4")
        .withString(REQUEST_CONSISTENCY, "QUORUM")
        .withStringList(METADATA_SCHEMA_REFRESHED_KEYSPACES, List.of(args[2]))
        .withDuration(RECONNECTION_MAX_DELAY, Duration.ofSeconds(2))
        .withBoolean(REPREPARE_ENABLED, false)
        .withInt(NETTY_IO_SHUTDOWN_QUIET_PERIOD, 0)
        .withInt(NETTY_ADMIN_SHUTDOWN_QUIET_PERIOD, 0);
    List.of(REQUEST_TIMEOUT, CONNECTION_INIT_QUERY_TIMEOUT, CONTROL_CONNECTION_TIMEOUT,
            CONTROL_CONNECTION_AGREEMENT_TIMEOUT, METADATA_SCHEMA_REQUEST_TIMEOUT)
        .forEach(timeout -> config.withDuration(timeout, patient));
    var builder = CqlSession.builder()
        .addContactPoint(new InetSocketAddress(args[0], Integer.parseInt(args[1])))
        .withLocalDatacenter("datacenter1")
        .withKeyspace(args[2])
        .withConfigLoader(config.build());
    if (args.length > 3) {
      builder.withSslContext(trusting(args[3])).withAuthCredentials(args[4], Files.readString(Path.of(args[5])).strip());
    }
    try (var session = builder.build()) {
      expect(session.getContext().getProtocolVersion().getCode(), 5);
      work(session);
      var insert = session.prepare("INSERT INTO m (room, id, body) VALUES (?, 0, ?)");
      var select = session.prepare("SELECT body AS java FROM m WHERE room = ?");
      System.out.println(hosts(session));
      for (var input = new Scanner(System.in); input.hasNextLine(); ) {
        try {
          writeAndRead(session, insert, select, input.nextLine());
          System.out.println(hosts(session));
        } catch (DriverException error) {
          System.out.println("failed: " + error.toString().replace('\n', ' '));
        }
      }
    }
  }

  static void writeAndRead(CqlSession session, PreparedStatement insert, PreparedStatement select, String body) {
    for (var number = 0; number < 12; number++) {
      var room = "java again " + number;
      session.execute(insert.bind(room, body));
      expect(session.execute(select.bind(room)).one().getString(0), body);
    }
  }

  static String hosts(CqlSession session) {
    return session.getMetadata().getNodes().values().stream()
        .filter(node -> node.getOpenConnections() > 0)
        .map(node -> (InetSocketAddress) node.getEndPoint().resolve())
        .map(address -> address.getAddress().getHostAddress() + ":" + address.getPort())
        .sorted()
        .collect(Collectors.joining(" "));
  }

  static void work(CqlSession session) {
    var numbers = IntStream.range(0, 25).boxed().toList();
    var insert = session.prepare("INSERT INTO m (room, id, body) VALUES (?, ?, ?)");
    var batch = BatchStatement.builder(BatchType.LOGGED);
    numbers.forEach(id -> batch.addStatement(insert.bind("java", id, "x")));
    session.execute(batch.build());
    var paged = SimpleStatement.newInstance("SELECT id FROM m WHERE room = ?", "java").setPageSize(10);
    expect(session.execute(paged).map(row -> row.getInt(0)).all(), numbers);

    var large = "large ".repeat(100_000);
    session.execute(insert.bind("java", 99, large));
    var select = session.prepare("SELECT body FROM m WHERE room = :room AND id = :id");
    expect(session.execute(select.bind("java", 99)).one().getString(0), large);
    for (var applied : List.of(true, false)) {
      expect(session.execute("INSERT INTO m (room, id) VALUES ('java', 100) IF NOT EXISTS").wasApplied(), applied);
    }

    expect(session.execute("CREATE TABLE java (k int PRIMARY KEY)").getExecutionInfo().isSchemaInAgreement(), true);
    session.execute("INSERT INTO java (k) VALUES (1)");
    expect(session.getMetadata().getTokenMap().isPresent(), true);
  }

  static SSLContext trusting(String ca) throws Exception {
    var store = KeyStore.getInstance("PKCS12");
    store.load(null);
    store.setCertificateEntry("ca", CertificateFactory.getInstance("X.509").generateCertificate(Files.newInputStream(Path.of(ca))));
    var trust = TrustManagerFactory.getInstance("PKIX");
    trust.init(store);
    var context = SSLContext.getInstance("TLS");
    context.init(null, trust.getTrustManagers(), null);
    return context;
  }

  static void expect(Object found, Object expected) {
    if (!found.equals(expected)) {
      throw new AssertionError(found + " is not " + expected);
    }
  }
}
