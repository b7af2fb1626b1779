# shellcheck shell=bash
# Shared by the scripts beside it. They act on kubectl's current context.
set -euo pipefail

NAMESPACE=${NAMESPACE:-dcosim}
RELEASE=${RELEASE:-dcosim}
DEPLOY=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
OWN=app.kubernetes.io/name=dcosim,app.kubernetes.io/instance=$RELEASE

kubectl() { command kubectl --namespace "$NAMESPACE" "$@"; }
helm() { command helm --namespace "$NAMESPACE" "$@"; }

fail() {
  echo "$*" >&2
  exit 2
}

upgrade() { helm upgrade "$RELEASE" "$DEPLOY/chart" "$@"; }

current_job() { kubectl get jobs --selector "$OWN" --output name; }

# Prints Complete, Failed, or nothing while the job is unfinished.
outcome() {
  local conditions
  conditions=$(kubectl get "$1" --output 'jsonpath={.status.conditions[?(@.status=="True")].type}') ||
    fail "Cannot read $1. If it was not cancelled, try again."
  grep -owE 'Complete|Failed' <<<"$conditions" || true
}
