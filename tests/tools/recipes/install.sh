#!/usr/bin/env bash
# Installs the libraries that examples/recipes needs, and compiles the Java recipe. Node's libraries go into
# examples/recipes/node, and everything else into $1.
set -euo pipefail
into=$1
cd "$(dirname "$0")/../../.."

for program in javac mvn npm; do
  command -v "$program" >/dev/null || { echo "$program is missing: the recipes need JDK 17, Maven and Node" >&2; exit 1; }
done
rm -rf "$into"

mvn --batch-mode --quiet --file examples/recipes/java/pom.xml \
  org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies -DoutputDirectory="$into/java"
javac --class-path "$into/java/*" -d "$into/java" examples/recipes/java/Etcd.java tests/clients/recipes/Drill.java

python3 -m venv "$into/python"
"$into/python/bin/pip" install --quiet --disable-pip-version-check --requirement examples/recipes/python/requirements.txt

npm ci --prefix examples/recipes/node --ignore-scripts --no-audit --no-fund
