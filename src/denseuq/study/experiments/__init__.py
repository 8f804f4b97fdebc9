"""Each controlled experiment is a module, whose `conditions` gives statistics under every condition that it sets."""
