package s3client

import (
	"errors"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/plumbing/httpheader"
	"github.com/waybill-flow/waybill/flow/plumbing/netcheck"
)

// The errors that a failure may wrap, beside fs.ErrNotExist and fs.ErrPermission.
var (
	// ErrCondition means that the key is taken, or holds another version than the one that was named.
	ErrCondition = errors.New("condition failed")
	// ErrNoAnswer means that the request may have been carried out.
	ErrNoAnswer = errors.New("no answer")
	// ErrInternal comes with ErrNoAnswer when the store itself, and no gateway, says that it has failed.
	ErrInternal = errors.New("internal error")

	errBusy       = errors.New("busy")
	errBrokeOff   = errors.New("broke off")
	errUploadGone = errors.New("no such upload")
)

// A refusal reads as the store's own words, and matches its kind.
type refusal struct {
	words string
	kind  error
}

func (r refusal) Error() string { return r.words }
func (r refusal) Unwrap() error { return r.kind }

// failure classes the library's error as "cannot <verb> <url>: <cause>". It returns nil for nil.
func (b *Bucket) failure(err error, verb, key string) error {
	if _, classed := errors.AsType[*flow.Failure](err); classed || err == nil {
		return err
	}
	fail := func(class flow.Class, words string, kind error) *flow.Failure {
		return flow.Fail(class, "cannot %s %s: %w", verb, b.URL(key), refusal{words, kind})
	}
	if sending, ok := errors.AsType[*url.Error](err); ok {
		if f := connectFailure(sending); f != nil {
			return f
		}
		return fail(flow.Temporary, netcheck.Plain(sending.Err).Error(), errors.Join(ErrNoAnswer, errBrokeOff, sending.Err))
	}
	if canceled, ok := errors.AsType[*smithy.CanceledError](err); ok {
		err = canceled.Err // without the library's empty request IDs
	}
	response, answered := errors.AsType[*smithyhttp.ResponseError](err)
	if !answered || response.HTTPStatusCode() == 0 {
		return fail(flow.Temporary, netcheck.Plain(err).Error(), errors.Join(ErrNoAnswer, errBrokeOff, err))
	}

	status := response.HTTPStatusCode()
	code, words := "", "HTTP "+strconv.Itoa(status)+" "+http.StatusText(status)
	if said, ok := errors.AsType[smithy.APIError](err); ok {
		code = said.ErrorCode()
		if said.ErrorMessage() != "" && said.ErrorMessage() != http.StatusText(status) {
			words = code + ": " + said.ErrorMessage()
		}
	} else if status < 300 {
		return fail(flow.Temporary, "the answer cannot be read: "+netcheck.Plain(response.Err).Error(), errors.Join(ErrNoAnswer, errBrokeOff))
	}
	switch code {
	case "InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken", "TokenRefreshRequired":
		b.forget()
		return fail(flow.Denied, words, nil).During(flow.LoginOutage).WithHint("Check the access key and its secret, and that they have not expired.")
	case "RequestTimeTooSkewed":
		return fail(flow.Denied, words, nil).During(flow.LoginOutage).WithHint("Set this machine's clock.")
	case "NoSuchBucket":
		return fail(flow.Denied, words, nil).WithHint("Check bucket and endpoint. Waybill creates no buckets.")
	case "NoSuchUpload":
		return fail(flow.Temporary, words, errUploadGone)
	case "KMS.ThrottlingException", "ThrottlingException":
		return fail(flow.Temporary, words, errBusy)
	case "RequestTimeout", "BadDigest", "IncompleteBody", "InvalidPart":
		return fail(flow.Temporary, words, nil)
	case "KeyTooLongError", "EntityTooLarge", "InvalidURI", "InvalidObjectName", "XMinioInvalidObjectName":
		return fail(flow.Rejected, words, nil)
	case "QuotaExceeded", "XMinioAdminBucketQuotaExceeded", "XMinioStorageFull":
		return fail(flow.Temporary, words, nil).WithHint("Ask the bucket's owner to free some space, or raise the quota.")
	case "InvalidObjectState":
		return fail(flow.Denied, words, nil).WithHint("The object is archived. Restore it.").ThenRetry()
	}
	region := response.Response.Header.Get("X-Amz-Bucket-Region")
	switch {
	case status/100 == 3, code == "AuthorizationHeaderMalformed", status == http.StatusBadRequest && region != "":
		hint := "Check region and endpoint."
		if region != "" {
			hint = "Set region: " + region + "."
		}
		return fail(flow.Denied, words, nil).During(flow.ConnectOutage).WithHint("%s", hint)
	case status/100 == 4 && (strings.HasPrefix(code, "KMS.") || strings.Contains(words, "perform: kms:")):
		return fail(flow.Denied, words, nil).
			WithHint("Check that the KMS key is enabled and in the bucket's region, and that this login has kms:Decrypt and kms:GenerateDataKey on it.")
	case status == http.StatusNotFound:
		return fail(flow.Denied, words, fs.ErrNotExist).WithHint("Check bucket, path and endpoint.")
	case status == http.StatusUnauthorized, status == http.StatusForbidden,
		status == http.StatusBadRequest && code == "BadRequest": // an expired token, in an answer without a body
		return fail(flow.Denied, words, fs.ErrPermission).WithHint("Check the credentials, and that their policy allows them to %s there.", verb)
	case status == http.StatusPreconditionFailed:
		return fail(flow.Denied, words, ErrCondition)
	case status == http.StatusNotImplemented:
		return fail(flow.Denied, words, nil).WithHint("If this store has no conditional requests, set conditional: false.")
	case status == http.StatusServiceUnavailable, status == http.StatusTooManyRequests, status == http.StatusRequestTimeout, status == http.StatusConflict:
		var kind error
		if code == "SlowDown" || status == http.StatusTooManyRequests { // another 503 may be a gateway's
			kind = errBusy
		}
		f := fail(flow.Temporary, words, kind)
		f.RetryAfter = httpheader.RetryAfter(response.Response.Header)
		return f
	case status == http.StatusInternalServerError && code == "InternalError":
		return fail(flow.Temporary, words, errors.Join(ErrNoAnswer, ErrInternal))
	case status/100 == 4:
		// What a store objects to is nearly always a setting, since it takes any bytes.
		return fail(flow.Denied, words, nil).WithHint("Check the connector's settings against what the store supports.")
	}
	return fail(flow.Temporary, words, ErrNoAnswer)
}

// connectFailure returns nil unless the request failed before any of it could arrive.
func connectFailure(err *url.Error) *flow.Failure {
	var host string
	if u, err := url.Parse(err.URL); err == nil {
		host = u.Host
	}
	if f := netcheck.TLSFailure(host, err); f != nil {
		return f
	}
	op, ok := errors.AsType[*net.OpError](err)
	// net/http gives its handshake's time-out no type of its own.
	if ok && (op.Op == "dial" || op.Op == "proxyconnect") || errors.Is(err, http.ErrSchemeMismatch) || strings.Contains(err.Err.Error(), "TLS handshake") {
		return netcheck.Failure(host, err.Err)
	}
	return nil
}
