import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.SECONDS;

import com.google.gson.Gson;
import io.etcd.jetcd.Client;
import io.etcd.jetcd.common.exception.ErrorCode;
import io.etcd.jetcd.common.exception.EtcdException;
import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ClientCall;
import io.grpc.ClientInterceptor;
import io.grpc.MethodDescriptor;
import java.io.ByteArrayInputStream;
import java.io.InputStream;
import java.net.URI;
import java.time.Duration;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeoutException;
import javax.net.ssl.SSLException;

/**
 * Connects jetcd to the cluster, and keeps a lease.
 *
 * <p>Start the JVM with {@code -Dsun.net.inetaddr.ttl=1 -Dnetworkaddress.cache.ttl=1}. Otherwise the JVM and
 * gRPC each remember the members' addresses for 30 seconds.
 */
public final class Etcd {
    private record Secret(String endpoint, String ca, String cert, String key) {}

    /** Returns a client for the cluster. {@code secretText} is the JSON text of the client's secret. */
    public static Client connect(String secretText) throws SSLException {
        Secret secret = new Gson().fromJson(secretText, Secret.class);
        return Client.builder()
                // A dns:/// target uses every address of the DNS name. endpoints() would use only one.
                .target("dns:///" + URI.create(secret.endpoint()).getAuthority())
                // The private key is in PKCS #8 format, which Netty reads without conversion.
                .sslContext(tls -> tls.trustManager(pem(secret.ca())).keyManager(pem(secret.cert()), pem(secret.key())))
                // A dead task drops packets silently, so only an unanswered ping reveals it. gRPC for Java pings
                // at most every ten seconds, so calls to a dead member fail for 13 seconds.
                .keepaliveTime(Duration.ofSeconds(10))
                .keepaliveTimeout(Duration.ofSeconds(3))
                .connectTimeout(Duration.ofSeconds(2))
                .interceptor(new Deadline())
                .build();
    }

    /**
     * Renews a newly granted lease, and returns when the lease is gone or about to expire. Call this in a thread.
     *
     * <p>jetcd's keepAlive() keeps using a dead member until a ping fails, which can be too late for a short
     * lease. Here each renewal is a new call, and gRPC spreads the calls over the members.
     */
    public static void keepAlive(Client client, long lease, Duration ttl) throws InterruptedException {
        long expires = System.nanoTime() + ttl.toNanos();
        // Try again only while one attempt (1 s) and the pause after a failure (0.2 s) fit before the expiry.
        while (expires - System.nanoTime() > Duration.ofMillis(1200).toNanos()) {
            long sent = System.nanoTime();
            try {
                client.getLeaseClient().keepAliveOnce(lease).get(1, SECONDS);
                expires = sent + ttl.toNanos();
                Thread.sleep(ttl.toMillis() / 5);
            } catch (ExecutionException | TimeoutException failed) {
                if (failed.getCause() instanceof EtcdException cause && cause.getErrorCode() == ErrorCode.NOT_FOUND) {
                    return;
                }
                Thread.sleep(200);
            }
        }
    }

    /** Gives every call except streams a five-second deadline. jetcd sets none, and would wait forever. */
    private static final class Deadline implements ClientInterceptor {
        @Override
        public <Q, A> ClientCall<Q, A> interceptCall(MethodDescriptor<Q, A> method, CallOptions options, Channel next) {
            boolean needsDeadline =
                    method.getType() == MethodDescriptor.MethodType.UNARY && options.getDeadline() == null;
            return next.newCall(method, needsDeadline ? options.withDeadlineAfter(5, SECONDS) : options);
        }
    }

    private static InputStream pem(String text) {
        return new ByteArrayInputStream(text.getBytes(UTF_8));
    }
}
