"""The controlled experiments. Each module's `conditions` gives per-image statistics under every condition it sets."""
