package state

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/apiserver"
)

const (
	dataKey = "state.json.gz"
	// MaxShards bounds the ConfigMaps NAME, NAME-1, NAME-2 and so on.
	MaxShards = 16
	// shardRecords fit into a ConfigMap's 1 MiB even with long names and a drift each.
	shardRecords = 2500
	maxInflated  = 64 << 20
)

// ConfigMap keeps baselines in ConfigMaps that it creates itself, so that no
// chart or GitOps tool owns and resets them. Several replicas may share them.
type ConfigMap struct {
	API  apiserver.ConfigMaps
	Name string
	// Every is the least time between writes.
	Every time.Duration

	tried   time.Time
	pending bool
	lastErr error
	shards  int
}

type shard struct {
	object  *corev1.ConfigMap
	records Baselines
}

func (c *ConfigMap) shardName(i int) string {
	if i == 0 {
		return c.Name
	}
	return fmt.Sprintf("%s-%d", c.Name, i)
}

// Load reads every shard. One that cannot be understood is copied aside first.
func (c *ConfigMap) Load(ctx context.Context) (Baselines, error) {
	shards, setAside, err := c.read(ctx)
	if err != nil {
		return nil, err
	}
	return merge(Baselines{}, shards), setAside
}

// read looks for all the shards that there could be, since any may have been deleted.
func (c *ConfigMap) read(ctx context.Context) (shards []shard, setAside, err error) {
	for i := range MaxShards {
		object, err := c.API.Get(ctx, c.shardName(i))
		if finding.IsGap(err, finding.NotFound) {
			shards = append(shards, shard{object: newConfigMap(c.shardName(i))})
			continue
		} else if err != nil {
			return nil, nil, err
		}
		records, problem := inflate(object.BinaryData[dataKey])
		if problem != nil {
			aside := newConfigMap(fmt.Sprintf("%s-set-aside-%.4x", object.Name, sha256.Sum256(object.BinaryData[dataKey])))
			aside.BinaryData = object.BinaryData
			if err := c.API.Put(ctx, aside); err != nil && !finding.IsGap(err, finding.Conflict) {
				return nil, nil, err
			}
			setAside = gap(finding.Unreadable, fmt.Sprintf("The state in ConfigMap %s was set aside as %s, because %v. Drift from before now cannot be seen.", object.Name, aside.Name, problem))
		}
		shards = append(shards, shard{object, records})
	}
	return shards, setAside, nil
}

func newConfigMap(name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app.kubernetes.io/managed-by": "blindspot-exporter"}}}
}

// Save writes at most once in Every, and also when a shard has been deleted.
func (c *ConfigMap) Save(ctx context.Context, baselines Baselines, changed bool) error {
	c.pending = c.pending || changed
	if time.Since(c.tried) < c.Every {
		return c.lastErr
	}
	c.tried = time.Now()
	for i := 0; i < c.shards && !c.pending; i++ {
		c.pending = c.API.Stat(ctx, c.shardName(i)) != nil
	}
	c.pending = c.pending || c.shards == 0
	return c.Flush(ctx, baselines)
}

// Flush writes what Save has held back.
func (c *ConfigMap) Flush(ctx context.Context, baselines Baselines) error {
	const attempts = 3
	c.lastErr = nil
	for i := 0; i < attempts && c.pending; i++ {
		var setAside error
		setAside, c.lastErr = c.write(ctx, baselines)
		c.pending = c.lastErr != nil
		if !finding.IsGap(c.lastErr, finding.Conflict) {
			c.lastErr = errors.Join(setAside, c.lastErr)
			break
		}
	}
	return c.lastErr
}

// write merges with what is stored. The number of shards only ever doubles, so a
// record only moves to a higher one; writing those first, a crash loses nothing.
func (c *ConfigMap) write(ctx context.Context, baselines Baselines) (setAside, err error) {
	shards, setAside, err := c.read(ctx)
	if err != nil {
		return nil, err
	}
	all := merge(maps.Clone(baselines), shards)
	exists := func(s shard) bool { return s.object.ResourceVersion != "" }
	c.shards = 1
	for c.shards < MaxShards && (len(all) > c.shards*shardRecords || slices.ContainsFunc(shards[c.shards:], exists)) {
		c.shards *= 2
	}
	for i, s := range slices.Backward(shards[:c.shards]) {
		records := Baselines{}
		for key, record := range all {
			if shardOf(key, c.shards) == i {
				records[key] = record
			}
		}
		if s.records != nil && maps.EqualFunc(records, s.records, Record.equal) {
			continue
		}
		s.object.BinaryData = map[string][]byte{dataKey: deflate(records)}
		if err := c.API.Put(ctx, s.object); err != nil {
			return setAside, err
		}
	}
	return setAside, nil
}

func shardOf(key string, shards int) int {
	hash := fnv.New32a()
	_, _ = io.WriteString(hash, key)
	return int(hash.Sum32()>>8) % shards
}

// merge adds the stored records that another replica knows better.
func merge(own Baselines, shards []shard) Baselines {
	for _, s := range shards {
		for key, stored := range s.records {
			record, known := own[key]
			if !known || stored.Since > record.Since && stored.Current != record.Current {
				own[key] = stored
			}
		}
	}
	own.Prune(time.Now())
	return own
}

func deflate(baselines Baselines) []byte {
	return gzipped(func(w io.Writer) { _ = encode(w, baselines) })
}

func inflate(compressed []byte) (Baselines, error) {
	if len(compressed) == 0 {
		return Baselines{}, nil
	}
	data, err := gunzip(compressed)
	if err != nil {
		return nil, fmt.Errorf("it is damaged: %w", err)
	}
	return decode(data)
}

// gzipped writes to memory, which cannot fail.
func gzipped(write func(io.Writer)) []byte {
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	write(writer)
	_ = writer.Close()
	return compressed.Bytes()
}

func gunzip(compressed []byte) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(reader, maxInflated))
}
