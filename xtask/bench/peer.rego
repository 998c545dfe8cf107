# The benchmark's three edits for OPA, which answers a POST to / with data.system.main.
package system

pod := input.request.object.spec

add(path, value) := {"op": "add", "path": concat("", ["/spec/", path]), "value": value}

class := [add("runtimeClassName", "gvisor") | not pod.runtimeClassName]

pool := [add("nodeSelector/pool", "sandbox") | not pod.nodeSelector.pool]

tolerated(key) if pod.tolerations[_].key == key

tolerations := [add("tolerations/-", {"key": key, "operator": "Equal", "value": "yes", "effect": "NoSchedule"}) |
	some key in ["example.com/sandbox", "sandbox"]
	not tolerated(key)
]

main := {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": {
	"uid": input.request.uid,
	"allowed": true,
	"patchType": "JSONPatch",
	"patch": base64.encode(json.marshal(array.concat(class, array.concat(pool, tolerations)))),
}}
