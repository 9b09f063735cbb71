// Connects with the default options of Node's etcd3 library, for comparison with the recipe.
import { createRequire } from "node:module";

const { Etcd3 } = createRequire(new URL("../../../examples/recipes/node/", import.meta.url))("etcd3");

export function connect(secretText) {
  const secret = JSON.parse(secretText);
  const [rootCertificate, certChain, privateKey] = [secret.ca, secret.cert, secret.key].map((pem) => Buffer.from(pem));
  return new Etcd3({ hosts: secret.endpoint, credentials: { rootCertificate, certChain, privateKey } });
}
