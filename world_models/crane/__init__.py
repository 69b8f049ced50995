"""The crane model, learned by generative backpropagation."""
