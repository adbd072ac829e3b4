package edi

import (
	"fmt"

	"github.com/waybill-flow/waybill/connectors/internal/edisyntax"
)

// A codeList has the words for the error codes of one element.
type codeList map[string]string

// words returns "" for no code.
func (l codeList) words(code string) string {
	switch words := l[unpadded(code)]; {
	case code == "":
		return ""
	case words == "":
		return "code " + short(code)
	default:
		return fmt.Sprintf("%s (code %s)", words, short(code))
	}
}

// wordsFrom words the five codes that a segment may have from a position on.
func (l codeList) wordsFrom(v edisyntax.Values, position int) (all []string) {
	for n := range 5 {
		if words := l.words(v.Text(position + n)); words != "" {
			all = append(all, words)
		}
	}
	return all
}

// interchangeErrors is X12's element I18, in TA105.
var interchangeErrors = codeList{
	"1": "the control numbers of ISA and IEA differ", "2": "the standard is not supported", "3": "the version is not supported",
	"4": "invalid segment terminator", "5": "invalid qualifier of the sender", "6": "invalid sender",
	"7": "invalid qualifier of the receiver", "8": "invalid receiver", "9": "unknown receiver",
	"10": "invalid authorization qualifier", "11": "invalid authorization", "12": "invalid security qualifier",
	"13": "invalid security information", "14": "invalid date", "15": "invalid time", "16": "invalid standards identifier",
	"17": "invalid version", "18": "invalid control number", "19": "invalid request for acknowledgment",
	"20": "invalid test indicator", "21": "wrong count of groups", "22": "invalid control structure", "23": "the file ends too early",
	"24": "invalid content", "25": "duplicate control number", "26": "invalid element separator", "27": "invalid component separator",
	"28": "invalid date for a deferred delivery", "29": "invalid time for a deferred delivery",
	"30": "invalid time code for a deferred delivery", "31": "invalid grade of service", "32": "invalid repetition separator",
}

// groupErrors is element 716, from AK905 on.
var groupErrors = codeList{
	"1": "the group is not supported", "2": "the version is not supported", "3": "GE is missing",
	"4": "the control numbers of GS and GE differ", "5": "wrong count of documents", "6": "invalid control number",
	"10": "unknown authentication key", "11": "unknown encryption key", "12": "the security service is not available",
	"13": "unknown security recipient", "14": "unknown security originator", "15": "syntax error in the decrypted text",
	"16": "security is not supported", "17": "wrong length of the encrypted message", "18": "authentication failed",
	"19": "the control number is not unique in the interchange",
	"23": "S3E is missing", "24": "S3S is missing", "25": "S4E is missing", "26": "S4S is missing",
}

// documentErrors is elements 718 and 618, from AK502 and IK502 on.
var documentErrors = codeList{
	"1": "the type of document is not supported", "2": "SE is missing", "3": "the control numbers of ST and SE differ",
	"4": "wrong count of segments", "5": "segments are in error", "6": "missing or invalid type of document",
	"7": "missing or invalid control number", "8": "unknown authentication key", "9": "unknown encryption key",
	"10": "the security service is not available", "11": "unknown security recipient", "12": "wrong length of the encrypted message",
	"13": "authentication failed", "15": "unknown security originator", "16": "syntax error in the decrypted text",
	"17": "security is not supported", "18": "the document does not belong in its group", "19": "invalid implementation reference",
	"23": "the control number is not unique in the group",
	"24": "S3E is missing", "25": "S3S is missing", "26": "S4E is missing", "27": "S4S is missing",
	"I5": "segments are in error by the implementation guide", "I6": "the implementation guide is not supported",
}

// segmentErrors is elements 720 and 620, in AK304 and IK304.
var segmentErrors = codeList{
	"1": "unknown segment", "2": "unexpected segment", "3": "a mandatory segment is missing", "4": "the loop occurs too often",
	"5": "the segment occurs too often", "6": "the segment does not belong in this document", "7": "the segment is out of order",
	"8": "elements are in error", "I4": "the guide does not use this segment", "I6": "a dependent segment is missing",
	"I7": "the loop occurs too seldom", "I8": "the segment occurs too seldom", "I9": "a dependent segment must not be used",
}

// elementErrors is elements 723 and 621, in AK403 and IK403.
var elementErrors = codeList{
	"1": "a mandatory element is missing", "2": "a conditional element is missing", "3": "too many elements", "4": "too short",
	"5": "too long", "6": "invalid character", "7": "invalid code value", "8": "invalid date", "9": "invalid time",
	"10": "excluded by another element", "12": "too many repeats", "13": "too many components",
	"I6": "the guide does not use this code", "I9": "a dependent element is missing", "I10": "the guide does not use this element",
	"I11": "too few repeats", "I12": "does not match the guide's pattern", "I13": "a dependent element must not be used",
}

// syntaxErrors is EDIFACT's element 0085.
var syntaxErrors = codeList{
	"1": "UNA is not supported", "2": "the syntax version or level is not supported", "3": "the message version is not supported",
	"4": "a service segment is missing or invalid", "5": "the trailer does not agree", "6": "a segment is missing or invalid",
	"7": "wrong recipient", "8": "too many elements", "9": "a mandatory element is missing", "10": "invalid element", "11": "invalid password",
	"12": "invalid value", "13": "missing", "14": "the value is not supported in this position", "15": "not supported in this position",
	"16": "too many constituents", "17": "no agreement", "18": "unspecified error", "19": "invalid decimal notation",
	"20": "invalid service character in UNA", "21": "invalid characters", "22": "invalid service characters", "23": "unknown sender",
	"24": "too old", "25": "the test indicator is not supported", "26": "duplicate", "27": "the security function is not supported",
	"28": "the references do not match", "29": "the control count does not match", "30": "groups and messages are mixed",
	"31": "more than one type of message in the group", "32": "the level below is empty", "33": "stands outside any message or group",
	"34": "nesting is not allowed", "35": "the segment or element repeats too often", "36": "the segment group repeats too often",
	"37": "invalid type of characters", "38": "a digit is missing before the decimal sign", "39": "too long", "40": "too short",
	"41": "permanent network error", "42": "temporary network error", "43": "unknown recipient", "45": "trailing separator",
	"46": "the character set is not supported", "47": "the envelope's function is not supported", "48": "a dependency between elements is violated",
}

// functionalIDs is GS01 for the usual transaction sets.
var functionalIDs = map[string]string{
	"180": "AN", "204": "SM", "210": "IM", "211": "BL", "214": "QM", "270": "HS", "271": "HB", "275": "PI", "276": "HR", "277": "HN",
	"278": "HI", "300": "RO", "301": "RO", "304": "SO", "310": "IO", "315": "QO", "753": "RF", "754": "RG", "810": "IN", "812": "CD",
	"816": "OR", "820": "RA", "823": "LB", "824": "AG", "830": "PS", "832": "SC", "834": "BE", "835": "HP", "837": "HC", "840": "RQ",
	"843": "RR", "844": "CF", "845": "PA", "846": "IB", "849": "CF", "850": "PO", "852": "PD", "855": "PR", "856": "SH", "860": "PC",
	"861": "RC", "862": "SS", "864": "TX", "865": "CA", "867": "PT", "869": "RS", "870": "RS", "875": "OG", "880": "GP", "940": "OW",
	"943": "AR", "944": "RE", "945": "SW", "947": "AW", "990": "GF", "997": "FA", "999": "FA",
}
