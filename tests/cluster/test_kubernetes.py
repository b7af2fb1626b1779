"""What a real API server makes of deploy/. It admits and stores objects, and runs no pod."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from local_pods import command_of, variables_of
from manifests import DEPLOY, objects, pods_of, program, provided, render, run

import dcosim

JOB = {"args": ["cocluster", "s3://bucket/*.jsonl", "--out", "s3://bucket/topics"]}
STORAGE = {"s3": {"s3": {"secret": "s3", "caSecret": "s3-ca"}}, "volume": {"claim": "shared"}}
MODEL = {"persistentVolumeClaim": {"claimName": "models", "readOnly": True}}
MANIFESTS = pytest.mark.parametrize("which", [*STORAGE, "daskjob"])


def manifest(which):
    if which == "daskjob":
        return (DEPLOY / "daskjob.yaml").read_text()
    return render(storage=STORAGE[which], job=JOB, modelVolume=MODEL).stdout


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    """Runs a command whose kubectl and helm reach a throwaway API server."""
    folder = program("kube-apiserver").parent
    lasting = "sh", "-c", 'echo "$KUBECONFIG"; cat'
    command = provided("DCOSIM_TOOLS", "with-kubernetes"), folder, *lasting
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        config = server.stdout.readline().decode().strip()
        assert config, "the API server did not start"
        path, home = f"{folder}:{os.environ['PATH']}", str(tmp_path_factory.mktemp("home"))
        yield partial(run, env={"PATH": path, "HOME": home, "KUBECONFIG": config})


@pytest.fixture(scope="module")
def admit(shell):
    """Tries objects in a namespace that is restricted, and knows the operator's resources."""
    home = "../operator/dask_kubernetes/operator/deployment/helm/dask-kubernetes-operator"
    shell("kubectl", "create", "-f", provided("DCOSIM_KUBE_BIN", f"{home}/crds/daskjob.yaml"))
    shell("kubectl", "create", "namespace", "strict")
    levels = (f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn"))
    shell("kubectl", "label", "namespace", "strict", *levels)
    shell("kubectl", "-n", "strict", "create", "serviceaccount", "default")
    shell("kubectl", "wait", "--for=condition=Established", "crd", "--all")
    strictly = "--dry-run=server", "--validate=strict", "--warnings-as-errors"
    return partial(shell, "kubectl", "-n", "strict", "create", *strictly, "-f", "-")


def as_pods(specs):
    pods = [
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
        for name, spec in specs.items()
    ]
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": pods})


@MANIFESTS
def test_the_objects_and_their_pods_are_admitted_as_restricted(admit, which):
    text = manifest(which)
    assert admit(input=text).stdout.count("created") == len(objects(text))
    # Pod Security does not look inside a DaskJob.
    assert admit(input=as_pods(pods_of(objects(text)))).stdout.count("created") == 3


def test_the_namespace_refuses_a_pod_that_is_not_restricted(admit):
    pod = pods_of(objects(manifest("s3")))["worker"]
    del pod["securityContext"]
    assert "violates PodSecurity" in admit(input=as_pods({"loose": pod}), check=False).stderr


@MANIFESTS
def test_what_pod_security_does_not_ask_for(which):
    found = objects(manifest(which))
    for pod in pods_of(found).values():
        [container] = pod["containers"]
        variables = {each["name"]: each.get("value") for each in container["env"]}
        assert pod["automountServiceAccountToken"] is False
        assert container["securityContext"]["readOnlyRootFilesystem"] is True
        assert variables["DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION"] == "True"
        assert not [name for name in variables if "ACCESS_KEY" in name]
        assert (
            container["name"] == "scheduler"
            or "--memory-limit=$(MEMORY_LIMIT)" in container["args"]
        )
    specs = {each["kind"]: each["spec"] for each in found}
    service = specs.get("Service") or specs["DaskJob"]["cluster"]["spec"]["scheduler"]["service"]
    assert service["type"] == "ClusterIP"
    policy = specs["NetworkPolicy"]
    assert policy["policyTypes"] == ["Ingress", "Egress"]
    assert policy["ingress"] == [{"from": [{"podSelector": policy["podSelector"]}]}]


def test_the_workers_and_the_job_get_the_model_and_the_stores_authority():
    pods = pods_of(objects(manifest("s3")))
    assert [each["name"] for each in pods.pop("scheduler")["volumes"]] == ["tmp", "tls"]
    for pod in pods.values():
        [container] = pod["containers"]
        assert {"name": "model"} | MODEL in pod["volumes"]
        read_only = {each["mountPath"] for each in container["volumeMounts"] if "readOnly" in each}
        assert read_only == {"/tls", "/s3-ca", "/model"}
        assert variables_of(container, {"s3": {}}, "")["AWS_CA_BUNDLE"] == "/s3-ca/ca.crt"


def test_dollar_signs_reach_the_job_as_they_were_given():
    arguments = ["search", "/data/$$", "$(MEMORY_LIMIT) or $5"]
    rendered = render(storage={"claim": "shared", "scratch": "/data/$$"}, job={"args": arguments})
    [job] = pods_of(objects(rendered.stdout))["job"]["containers"]
    command = command_of(job, variables_of(job, {}, ""))
    assert (command[1:4], command[-1]) == (arguments, "--scratch=/data/$$")


@pytest.mark.parametrize(
    ("endpoint", "port"), [("", 443), ("http://store", 80), ("https://store:9000", 9000)]
)
def test_the_policy_opens_the_port_of_the_object_store(endpoint, port):
    found = objects(render(storage={"s3": {"secret": "s3", "endpoint": endpoint}}).stdout)
    [rules] = [each["spec"]["egress"] for each in found if each["kind"] == "NetworkPolicy"]
    assert {each["port"] for rule in rules for each in rule.get("ports", [])} == {53, port}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"image": ""}, "Set image"),
        ({"storage": {}}, "Workers need storage"),
        ({"job": {"args": [*JOB["args"], "--overwrite"]}}, "each retry would start again"),
    ],
)
def test_the_chart_refuses_what_cannot_work(values, message):
    assert message in render(check=False, **{"storage": STORAGE["s3"]} | values).stderr


def end_job(shell, name, condition):
    """Do what the Job controller would."""
    now, first = (
        "2030-01-01T00:00:00Z",
        {"Complete": "SuccessCriteriaMet", "Failed": "FailureTarget"},
    )
    status = {
        "startTime": now,
        "completionTime": now if condition == "Complete" else None,
        "conditions": [{"type": each, "status": "True"} for each in (first[condition], condition)],
    }
    patch = "--subresource=status", "--type=merge", "--patch", json.dumps({"status": status})
    shell("kubectl", "-n", "dcosim", "patch", "job", name, *patch)


def test_the_scripts_go_from_nothing_to_a_finished_job_and_back(shell):
    def listed(kinds):
        return json.loads(shell("kubectl", "-n", "dcosim", "get", kinds, "-o", "json").stdout)[
            "items"
        ]

    shell(DEPLOY / "install.sh", "dcosim:test", "--set", "storage.s3.secret=s3")
    assert "has no job" in shell(DEPLOY / "follow.sh", check=False).stderr
    arguments = ["cocluster", "s3://b/{a,b} c.csv", "--out=s3://b/out", "--text", "a,b", "-k", "20"]
    shell(DEPLOY / "submit.sh", *arguments)
    [job] = listed("jobs")
    assert job["spec"]["template"]["spec"]["containers"][0]["args"][:7] == arguments
    assert "is unfinished" in shell(DEPLOY / "submit.sh", *arguments, check=False).stderr

    shell(DEPLOY / "install.sh", "dcosim:test", "--set", "workers.replicas=9")
    assert [each["spec"]["replicas"] for each in listed("deployments")] == [1, 9]
    assert [each["metadata"]["uid"] for each in listed("jobs")] == [job["metadata"]["uid"]]

    end_job(shell, job["metadata"]["name"], "Failed")
    assert shell(DEPLOY / "follow.sh", check=False).returncode == 1
    shell(DEPLOY / "submit.sh", *arguments)
    end_job(shell, job["metadata"]["name"], "Complete")
    assert "Complete" in shell(DEPLOY / "follow.sh").stderr

    assert any(
        each["data"].keys() == {"ca.crt", "tls.crt", "tls.key"} for each in listed("secrets")
    )
    shell(DEPLOY / "install.sh", "dcosim:test", "--set", "job.memory=8Gi")
    assert listed("jobs") == []  # the finished one does not run again

    shell(DEPLOY / "submit.sh", *arguments)
    with ThreadPoolExecutor() as pool:
        following = pool.submit(shell, "timeout", "60", DEPLOY / "follow.sh", check=False)
        shell(DEPLOY / "install.sh", "dcosim:test", "--set-json", "job.args=[]")
    assert (listed("jobs"), following.result().returncode) == ([], 2)
    shell(DEPLOY / "remove.sh")
    assert listed("deployments,jobs,services,networkpolicies,secrets") == []


def test_shellcheck_passes():
    scripts = [*DEPLOY.glob("*.sh"), *DEPLOY.parent.glob("tests/cluster/*.sh")]
    assert run(program("shellcheck"), "--external-sources", *scripts, check=False).returncode == 0


def test_the_chart_has_the_version_of_the_package():
    [chart] = objects((DEPLOY / "chart" / "Chart.yaml").read_text())
    assert chart["appVersion"] == dcosim.__version__
