# Chart values whose default has changed since this release. `manual` is from CHANGELOG.md.
- manual: The chart grants eviction
  changes:
    - values.eviction.enabled was false, and is true
