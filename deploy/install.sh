#!/usr/bin/env bash
# usage: install.sh IMAGE [HELM OPTIONS...]
# Starts a scheduler and workers; makes the namespace and the certificates if they are not there.
# Run again, it changes what is given and keeps the other values. It removes a Job that has ended.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

[[ $# -gt 0 && $1 != -* ]] || fail "usage: install.sh IMAGE [HELM OPTIONS...]"
image=$1
shift

namespace=$(kubectl get namespace "$NAMESPACE" --ignore-not-found --output name)
if [[ -z $namespace ]]; then
  kubectl create namespace "$NAMESPACE"
  kubectl label namespace "$NAMESPACE" pod-security.kubernetes.io/{enforce,warn}=restricted
fi

secret=$(kubectl get secret "$RELEASE-tls" --ignore-not-found --output name)
if [[ -z $secret ]]; then
  folder=$(mktemp -d)
  trap 'rm -rf "$folder"' EXIT
  "$DEPLOY/certificates.sh" "$folder"
  kubectl create secret generic "$RELEASE-tls" --from-file "$folder"
  kubectl label secret "$RELEASE-tls" app.kubernetes.io/name=dcosim \
    "app.kubernetes.io/instance=$RELEASE"
fi

# Under new values the last Job would be made anew, and run again.
job=$(current_job)
if [[ -n $job ]]; then
  ended=$(outcome "$job")
  [[ -z $ended ]] || upgrade --reuse-values --set-json 'job.args=[]' >/dev/null
fi

upgrade --install --reuse-values --set-string "image=$image" "$@"
