package main

func Example() {
	main()
	// Output:
	// receipt 1 for 10 EUR
	// receipt 1 for 10 EUR
}
