---
argument_specs:
  main:
    short_description: 'Checks GPU nodes that are already there: count, recipe, health, smoke test, tenancy and entitlement.'
    description: See the README of the role verify.
    options:
      verify_entitlement_warn_days:
        description:
          - Warn of an entitlement that is needed and expires within so many days.
          - "Scope: cluster."
        type: raw
        default: 30
