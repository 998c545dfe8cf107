a: &x
  k: 1 # c
  l:
  - b
  - {c: [1, "d"]}
b:
  <<: *x
  t: |+
    text

---
? e
: 'f'
