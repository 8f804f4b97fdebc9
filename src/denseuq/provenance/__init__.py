"""What a result was made from: content hashes, source files, the machine, and the record of them."""
