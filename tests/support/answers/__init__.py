"""Other libraries' answers to seeded questions, held as data so that the tests need neither them nor PyTorch."""
