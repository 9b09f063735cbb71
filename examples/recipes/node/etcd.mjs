// Connects etcd3 to the cluster. The library renews leases and resumes watches by itself.
import { ConstantBackoff, noop } from "cockatiel";
import { Etcd3 } from "etcd3";

/** Returns a client for the cluster. `secretText` is the JSON text of the client's secret. */
export function connect(secretText) {
  const secret = JSON.parse(secretText);
  return new Etcd3({
    hosts: secret.endpoint,
    credentials: {
      rootCertificate: Buffer.from(secret.ca),
      certChain: Buffer.from(secret.cert),
      privateKey: Buffer.from(secret.key),
    },
    grpcOptions: {
      // A dead task drops packets silently, so only an unanswered ping reveals it. etcd allows a client one
      // ping every five seconds.
      "grpc.keepalive_time_ms": 6000,
      "grpc.keepalive_timeout_ms": 2000,
      // By default, gRPC caches DNS answers for 30 seconds and waits up to two minutes to reconnect.
      "grpc.dns_min_time_between_resolutions_ms": 1000,
      "grpc.max_reconnect_backoff_ms": 2000,
    },
    defaultCallOptions: ({ isStream }) => (isStream ? {} : { deadline: Date.now() + 5000 }),
    faultHandling: {
      // Turn off the circuit breaker. etcd3 treats the DNS name as a single host, so three errors from one
      // member would stop all calls for five seconds.
      host: () => noop,
      // Turn off retries. etcd3 would repeat a failed write, although etcd may have applied it.
      global: noop,
      watchBackoff: new ConstantBackoff(500),
    },
  });
}
