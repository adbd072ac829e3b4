// Package proof holds the tests that try to make the built binary lose, damage, double or strand a
// file. They need Linux. docs/guarantees.md says what each shows, and which flags run the long ones.
package proof
