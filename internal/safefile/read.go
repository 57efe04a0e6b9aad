package safefile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
)

// Read reads a regular file of bounded size. It never waits on a FIFO or opens a device.
func Read(path string, limit int64) ([]byte, error) {
	tooLarge := fmt.Errorf("it is larger than %d MiB", limit>>20)
	switch info, err := os.Stat(path); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
	case info.Size() > limit:
		return nil, tooLarge
	}
	opened, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	data, err := io.ReadAll(io.LimitReader(opened, limit+1))
	if int64(len(data)) > limit {
		return nil, tooLarge
	}
	return data, err
}
