package deferral_test

import (
	"context"
	"fmt"

	"example.com/ccproxy/deferral"
)

var exampleTools = []deferral.Tool{
	{
		Name:        "create_issue",
		Description: "Create an issue in a repository.",
		Schema:      []byte(`{"type":"object","properties":{"title":{"type":"string"}},"required":["title"]}`),
	},
	{
		Name:        "get_forecast",
		Description: "Get the weather forecast for a city.",
		Schema:      []byte(`{"type":"object","properties":{"city":{"type":"string"},"days":{"type":"integer"}},"required":["city"]}`),
	},
}

func ExampleCatalog_Search() {
	catalog := deferral.NewCatalog(exampleTools)
	for _, tool := range catalog.Search("weather in Oslo", 5) {
		fmt.Println(tool.Name)
	}
	// Output: get_forecast
}

func ExampleCatalog_Check() {
	catalog := deferral.NewCatalog(exampleTools)
	tool := catalog.Resolve("", "get_forecast")
	repaired, fault := catalog.Check(context.Background(), tool, []byte(`{"city":"Oslo","days":"3"}`))
	fmt.Printf("%s %q\n", repaired, fault)
	// Output: {"city":"Oslo","days":3} ""
}
