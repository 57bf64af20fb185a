"""From measuring to improving: training, hardening, and splitting or pruning neurons."""
