package cluster

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestNothingOutlivesAKilledTest(t *testing.T) {
	const victimVariable = "INTEGRATION_VICTIM"
	box := NewSandbox(t)
	if os.Getenv(victimVariable) != "" {
		fmt.Println(box.Shell("setsid sleep 600 & echo $!"), box.Dir)
		time.Sleep(Patience)
		return
	}
	victim := box.Launch(box.With(victimVariable+"=1", binaryVariable+"="+Binary(t)).Command(Must(os.Executable())(t), "-test.run", t.Name()))
	Await(t, "the victim's daemon", func() bool { return strings.HasSuffix(victim.Stdout(), "\n") })
	id, dir, _ := strings.Cut(strings.TrimSpace(victim.Stdout()), " ")
	daemon := Must(strconv.Atoi(id))(t)
	if !Alive(daemon) {
		t.Fatal("the daemon did not start")
	}
	victim.Signal(syscall.SIGKILL)
	Await(t, "the daemon and the folder to go", func() bool {
		_, err := os.Stat(dir)
		return !Alive(daemon) && os.IsNotExist(err)
	})
}
