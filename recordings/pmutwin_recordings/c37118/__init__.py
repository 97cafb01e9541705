"""IEEE C37.118.2, the protocol that PMUs speak."""
