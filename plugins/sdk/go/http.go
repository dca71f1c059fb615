package moorline

import "moorline.io/sdk/internal/host"

// Request is an HTTP request.
type Request struct {
	Method  string
	URL     string
	Headers map[string]string
	Body    []byte
}

// Response is an HTTP response. The names of its headers are in lower case.
type Response struct {
	Status  int
	Headers map[string][]string
	Body    []byte
}

// Send waits for the response, whatever its status. It needs an `http` grant, and follows no redirect.
func Send(request Request) (Response, error) {
	response, err := host.Send(host.Request(request))
	return Response(response), err
}
