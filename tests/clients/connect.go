package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"os"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
)

const requestTimeout = 5 * time.Second

// connect returns a client with the settings that docs/connecting.md recommends.
func connect(ctx context.Context, secretFile string) (*clientv3.Client, error) {
	text, err := os.ReadFile(secretFile)
	if err != nil {
		return nil, err
	}
	var secret struct{ Endpoint, CA, Cert, Key string }
	if err := json.Unmarshal(text, &secret); err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair([]byte(secret.Cert), []byte(secret.Key))
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(secret.CA))

	// Redial sooner than gRPC does by default. It allows 20 s for a connection, shared among the DNS name's
	// addresses, and backs off for up to 120 s.
	redial := grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: 6 * time.Second}
	redial.Backoff.MaxDelay = 2 * time.Second
	// AutoSyncInterval stays unset. It would replace the DNS name with the members' addresses, none of which
	// answers after every task has been lost.
	return clientv3.New(clientv3.Config{
		Context:              ctx,
		Endpoints:            []string{secret.Endpoint},
		TLS:                  &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{certificate}},
		DialKeepAliveTime:    10 * time.Second,
		DialKeepAliveTimeout: 3 * time.Second,
		DialOptions:          []grpc.DialOption{grpc.WithConnectParams(redial)},
	})
}
