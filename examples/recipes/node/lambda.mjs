// A Lambda function that writes a key. ETCD_SECRET holds the ARN of its client's secret.
import { GetSecretValueCommand, SecretsManagerClient } from "@aws-sdk/client-secrets-manager";
import { connect } from "./etcd.mjs";

const secrets = new SecretsManagerClient();

export async function handler() {
  // Each invocation creates its own client, because Lambda freezes the process between invocations. A client
  // that was kept would miss both the notice that its member is leaving and the renewal of its certificate.
  const secret = await secrets.send(new GetSecretValueCommand({ SecretId: process.env.ETCD_SECRET }));
  const etcd = connect(secret.SecretString);
  try {
    const reply = await etcd.put("/example/invoked").value(new Date().toISOString());
    return { revision: reply.header.revision };
  } finally {
    etcd.close();
  }
}
