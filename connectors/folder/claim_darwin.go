package folder

import (
	"errors"
	"io"
)

func claimName(_, _ string) (io.Closer, error) { return nil, errors.ErrUnsupported }

func lockFolder(_, _ string) (io.Closer, error) { return nil, errors.ErrUnsupported }
