import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import io.etcd.jetcd.ByteSequence;
import io.etcd.jetcd.Client;
import io.etcd.jetcd.common.exception.CompactedException;
import io.etcd.jetcd.options.PutOption;
import io.etcd.jetcd.options.WatchOption;
import io.etcd.jetcd.support.Observers;
import java.io.ByteArrayInputStream;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/** Holds a lease, writes and watches with jetcd. tests/etcd/clients/recipes.py describes the arguments and output. */
public final class Drill {
    public static void main(String[] arguments) throws Exception {
        boolean recipe = arguments[0].equals("recipe");
        String prefix = arguments[1], secret = Files.readString(Path.of(arguments[2]));
        Client client = recipe ? Etcd.connect(secret) : naive(JsonParser.parseString(secret).getAsJsonObject());

        // Warm up until a call succeeds. On a busy machine, the first call can time out while the JVM loads
        // classes.
        while (client.getKVClient().get(bytes(prefix)).handle((reply, error) -> error != null).get()) {
            Thread.sleep(100);
        }
        long lease = client.getLeaseClient().grant(15).get().getID();
        if (recipe) {
            Executors.newSingleThreadExecutor().submit(() -> {
                Etcd.keepAlive(client, lease, Duration.ofSeconds(15));
                say("lost", 0);
                return null;
            });
        } else {
            client.getLeaseClient().keepAlive(lease, Observers.observer(renewed -> {}));
        }
        PutOption leased = PutOption.builder().withLeaseId(lease).build();
        long start = client.getKVClient().put(bytes(prefix + "lease"), bytes(""), leased).get().getHeader().getRevision();

        ByteSequence key = bytes(prefix + "beat");
        client.getWatchClient().watch(key, WatchOption.builder().withRevision(start + 1).build(),
                reply -> reply.getEvents().forEach(event -> say("saw", event.getKeyValue().getModRevision())),
                error -> {
                    if (error instanceof CompactedException) {
                        say("compacted", 0);
                    }
                });
        while (true) {
            try {
                var write = client.getKVClient().put(key, bytes(""));
                say("wrote", (recipe ? write.get() : write.get(5, TimeUnit.SECONDS)).getHeader().getRevision());
            } catch (ExecutionException | TimeoutException error) {
                System.err.println(error);
                say("failed", 0);
            }
            Thread.sleep(100);
        }
    }

    private static Client naive(JsonObject secret) throws Exception {
        return Client.builder()
                .endpoints(secret.get("endpoint").getAsString())
                .sslContext(tls -> tls.trustManager(pem(secret, "ca")).keyManager(pem(secret, "cert"), pem(secret, "key")))
                .build();
    }

    private static InputStream pem(JsonObject secret, String part) {
        return new ByteArrayInputStream(secret.get(part).getAsString().getBytes(UTF_8));
    }

    private static ByteSequence bytes(String text) {
        return ByteSequence.from(text, UTF_8);
    }

    private static void say(String what, long revision) {
        System.out.println(what + " " + System.currentTimeMillis() + " " + revision);
    }
}
