"""What all training shares: the resumable run folder, logging, processes and devices."""
