package flow

// A Describer is settings that tell an operator where the connector points, beyond its Traits.Folders.
type Describer interface {
	// Describe must leave out logins. Secrets and the values of variables are masked for it.
	Describe() []Fact
}

// A Fact is a setting in words, such as "Sends to" and a URL.
type Fact struct{ Label, Text string }
