"""The ablation study: small models, equal budgets, three seeds. See docs/ablations.md."""
