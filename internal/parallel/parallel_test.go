package parallel

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestMapIsBoundedAndOrdered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		started := time.Now()
		got := Map(2, []int{1, 2, 3, 4, 5}, func(n int) int {
			time.Sleep(time.Second)
			return n * n
		})
		if !slices.Equal(got, []int{1, 4, 9, 16, 25}) || time.Since(started) != 3*time.Second {
			t.Errorf("got %v after %s", got, time.Since(started))
		}
	})
}

func TestPanicReachesTheCaller(t *testing.T) {
	defer func() {
		if cause := fmt.Sprint(recover()); !strings.Contains(cause, "boom") {
			t.Errorf("recovered %q", cause)
		}
	}()
	Do(func() {}, func() { panic("boom") })
}
