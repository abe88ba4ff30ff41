"""The pack `std`, which ships with skillpin."""
