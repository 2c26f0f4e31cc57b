"""The names through which users and tests steer the sandbox."""

RELEASE = "muster"
SYSTEM_NAMESPACE = "muster-system"
SYSTEM_NODE = "sandbox-system"
SYSTEM_KEY = "sandbox.muster.dev/system"  # the system node's label and taint

RUN_FOR = "sandbox.muster.dev/run-for"
EXIT_CODE = "sandbox.muster.dev/exit-code"
START_AFTER = "sandbox.muster.dev/start-after"
STOP_AFTER = "sandbox.muster.dev/stop-after"
KUBELET = "sandbox.muster.dev/kubelet"  # on a node; "dead" is its one value
REJECT = "sandbox.muster.dev/reject"  # on a node; the reason with which it fails new pods
