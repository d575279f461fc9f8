package main

func Example() {
	main()
	// Output:
	// tides: a report from 3 papers on tides
	// research stalls
	// tides: a report from 3 papers on tides (degraded: cached, after deadline)
	// comets: a report from no sources (degraded: static, after deadline)
}
