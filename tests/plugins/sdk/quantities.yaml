# The one table of quantities, which the SDK of each language must pass. A probe denies with its result.

# Read and printed as the API server stores them.
- {config: {act: compute, a: 1}, expect: {denied: "[1]"}}
- {config: {act: compute, a: 0.5}, expect: {denied: "[500m]"}}
- {config: {act: compute, a: 1.0e+21}, expect: {denied: "[9223372036854775807]"}}
- {config: {act: compute, a: "500m"}, expect: {denied: "[500m]"}}
- {config: {act: compute, a: "1000m"}, expect: {denied: "[1]"}}
- {config: {act: compute, a: "1e3"}, expect: {denied: "[1k]"}}
- {config: {act: compute, a: "1E"}, expect: {denied: "[1E]"}}
- {config: {act: compute, a: "+1"}, expect: {denied: "[1]"}}
- {config: {act: compute, a: "-0"}, expect: {denied: "[0]"}}
- {config: {act: compute, a: "010"}, expect: {denied: "[10]"}}
- {config: {act: compute, a: ".5"}, expect: {denied: "[500m]"}}
- {config: {act: compute, a: "5."}, expect: {denied: "[5]"}}
- {config: {act: compute, a: " 2 "}, expect: {denied: "[2]"}}
- {config: {act: compute, a: "1024Mi"}, expect: {denied: "[1Gi]"}}
- {config: {act: compute, a: "1.5Gi"}, expect: {denied: "[1536Mi]"}}
- {config: {act: compute, a: "1.5G"}, expect: {denied: "[1500M]"}}
- {config: {act: compute, a: "0.5Ki"}, expect: {denied: "[512]"}}
- {config: {act: compute, a: "0.1Gi"}, expect: {denied: "[107374182400m]"}}
- {config: {act: compute, a: "1001m"}, expect: {denied: "[1001m]"}}
- {config: {act: compute, a: "0.0001"}, expect: {denied: "[1m]"}}
- {config: {act: compute, a: "1n"}, expect: {denied: "[1m]"}}
- {config: {act: compute, a: "1500u"}, expect: {denied: "[2m]"}}
- {config: {act: compute, a: "1e-9999"}, expect: {denied: "[1m]"}}
- {config: {act: compute, a: "0e9999"}, expect: {denied: "[0]"}}
- {config: {act: compute, a: "1e9999"}, expect: {denied: "[9223372036854775807]"}}
- {config: {act: compute, a: "7Ei"}, expect: {denied: "[7Ei]"}}
- {config: {act: compute, a: "9Ei"}, expect: {denied: "[9223372036854775807]"}}
- {config: {act: compute, a: "9007199254740993"}, expect: {denied: "[9007199254740993]"}}
- {config: {act: compute, a: "0.50000000000000000000000000000000001Ki"}, expect: {denied: "[512001m]"}}

# Arithmetic is exact, keeps the kind of unit, and stops at zero and at the largest amount.
- {config: {act: compute, a: 0.1, op: "+", b: 0.2}, expect: {denied: "[300m]"}}
- {config: {act: compute, a: "1Gi", op: "+", b: "512Mi"}, expect: {denied: "[1536Mi]"}}
- {config: {act: compute, a: 0, op: "+", b: "1Ki"}, expect: {denied: "[1Ki]"}}
- {config: {act: compute, a: "1Gi", op: "+", b: "1G"}, expect: {denied: "[2073741824]"}}
- {config: {act: compute, a: "7Ei", op: "+", b: "7Ei"}, expect: {denied: "[9223372036854775807]"}}
- {config: {act: compute, a: 1, op: "-", b: "250m"}, expect: {denied: "[750m]"}}
- {config: {act: compute, a: "1Gi", op: "-", b: "1Mi"}, expect: {denied: "[1023Mi]"}}
- {config: {act: compute, a: "1", op: "-", b: "2"}, expect: {denied: "[0]"}}
- {config: {act: compute, a: "5E", op: "-", b: "1m"}, expect: {denied: "[4999999999999999999999m]"}}
- {config: {act: compute, a: "256Mi", op: "*", b: 4}, expect: {denied: "[1Gi]"}}
- {config: {act: compute, a: "250m", op: "*", b: 0}, expect: {denied: "[0]"}}
- {config: {act: compute, a: "1E", op: "*", b: 4000000000}, expect: {denied: "[9223372036854775807]"}}
- {config: {act: compute, a: "1Gi", op: "/", b: 4}, expect: {denied: "[256Mi]"}}
- {config: {act: compute, a: 1, op: "/", b: 3}, expect: {denied: "[334m]"}}
- {config: {act: compute, a: "6E", op: "/", b: 7}, expect: {denied: "[857142857142857142858m]"}}
- {config: {act: compute, a: "2.3", op: "percent", b: 10}, expect: {denied: "[2530m]"}}
- {config: {act: compute, a: "1m", op: "percent", b: 1}, expect: {denied: "[2m]"}}
- {config: {act: compute, a: "4Ei", op: "percent", b: 50}, expect: {denied: "[6Ei]"}}
- {config: {act: compute, a: "1001m", op: "ceil"}, expect: {denied: "[2]"}}
- {config: {act: compute, a: "0.1Gi", op: "ceil"}, expect: {denied: "[107374183]"}}
- {config: {act: compute, a: "100M", op: "step", b: "64Mi"}, expect: {denied: "[128Mi]"}}
- {config: {act: compute, a: "128Mi", op: "step", b: "64Mi"}, expect: {denied: "[128Mi]"}}
- {config: {act: compute, a: "203m", op: "step", b: "50m"}, expect: {denied: "[250m]"}}
- {config: {act: compute, a: "203m", op: "step", b: 0}, expect: {denied: "[203m]"}}
- {config: {act: compute, a: 0, op: "step", b: "1Mi"}, expect: {denied: "[0]"}}
- {config: {act: compute, a: "1001P", op: "step", b: "1Ei"}, expect: {denied: "[1Ei]"}}
- {config: {act: compute, a: "3Ei", op: "step", b: "7m"}, expect: {denied: "[3458764513820540928003m]"}}

# Comparison is by value.
- {config: {act: compute, a: "1024Mi", op: "cmp", b: "1Gi"}, expect: {denied: "[0]"}}
- {config: {act: compute, a: "1Ki", op: "cmp", b: 1024}, expect: {denied: "[0]"}}
- {config: {act: compute, a: "9", op: "cmp", b: "10"}, expect: {denied: "[-1]"}}
- {config: {act: compute, a: "1G", op: "cmp", b: "1Gi"}, expect: {denied: "[-1]"}}
- {config: {act: compute, a: 1, op: "cmp", b: "999m"}, expect: {denied: "[1]"}}
- {config: {act: compute, a: "9007199254740993", op: "cmp", b: "9007199254740992"}, expect: {denied: "[1]"}}

# What the API server refuses does not load.
- {config: {act: compute, a: "1K"}, expect: {invalid: "`1K` is not a quantity"}}
- {config: {act: compute, a: "1gi"}, expect: {invalid: "`1gi` is not a quantity"}}
- {config: {act: compute, a: "1 Gi"}, expect: {invalid: "`1 Gi` is not a quantity"}}
- {config: {act: compute, a: ""}, expect: {invalid: "`` is not a quantity"}}
- {config: {act: compute, a: "."}, expect: {invalid: "`.` is not a quantity"}}
- {config: {act: compute, a: "1.2.3"}, expect: {invalid: "`1.2.3` is not a quantity"}}
- {config: {act: compute, a: "1e"}, expect: {invalid: "`1e` is not a quantity"}}
- {config: {act: compute, a: "1e99999"}, expect: {invalid: "`1e99999` is not a quantity"}}
- {config: {act: compute, a: "1e1_0"}, expect: {invalid: "`1e1_0` is not a quantity"}}
- {config: {act: compute, a: "Mi"}, expect: {invalid: "`Mi` is not a quantity"}}
- {config: {act: compute, a: "١"}, expect: {invalid: "`١` is not a quantity"}}
- {config: {act: compute, a: -1}, expect: {invalid: "`-1` is negative"}}
- {config: {act: compute, a: "0.123456789012345678901234567890123456"}, expect: {invalid: more than 35 digits}}
