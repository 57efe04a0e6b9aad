package audit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs"
	"github.com/aws/smithy-go"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// CloudWatchOptions name the log group of an EKS cluster.
type CloudWatchOptions struct {
	Group string
	// Endpoint replaces the region's, if set.
	Endpoint string
	// Lookback is how far back the first read goes.
	Lookback time.Duration
}

const (
	// lateness is how long after its time an event may still be ingested.
	lateness = 5 * time.Minute
	// cloudWatchFilter keeps all else on the server, which charges for what it sends.
	cloudWatchFilter = "{ ($.responseStatus.code = 401) || ($.responseStatus.code = 403) || ($.responseStatus.code = 500) }"
)

type cloudWatch struct {
	options CloudWatchOptions
	stream  *Stream
	client  *cloudwatchlogs.Client
	// from is where the next read starts. It trails by lateness, so seen holds what was read since.
	from    time.Time
	seen    map[string]int64
	polled  time.Time
	lastErr error
}

func newCloudWatch(ctx context.Context, stream *Stream, options CloudWatchOptions) (*cloudWatch, error) {
	// The node's role is not the exporter's: use IRSA, Pod Identity, a profile or the environment.
	loaded, err := config.LoadDefaultConfig(ctx, config.WithEC2IMDSClientEnableState(imds.ClientDisabled))
	if err == nil && loaded.Region == "" {
		err = errors.New("no region is set; set AWS_REGION")
	}
	if err != nil {
		return nil, fmt.Errorf("--audit.cloudwatch.group: %w", err)
	}
	if options.Endpoint != "" {
		loaded.BaseEndpoint = &options.Endpoint
	}
	return &cloudWatch{options: options, stream: stream, client: cloudwatchlogs.NewFromConfig(loaded), from: time.Now().Add(-options.Lookback), seen: map[string]int64{}}, nil
}

func (c *cloudWatch) poll(ctx context.Context) error {
	if time.Since(c.polled) >= c.stream.options.Interval {
		c.polled = time.Now()
		c.lastErr = c.explain(c.read(ctx, c.polled))
	}
	return c.lastErr
}

// read leaves from alone on an error, so that the next one covers the same time again.
func (c *cloudWatch) read(ctx context.Context, now time.Time) error {
	pages := cloudwatchlogs.NewFilterLogEventsPaginator(c.client, &cloudwatchlogs.FilterLogEventsInput{
		LogGroupName: &c.options.Group, LogStreamNamePrefix: new("kube-apiserver-audit"), FilterPattern: new(cloudWatchFilter),
		StartTime: new(c.from.UnixMilli()), EndTime: new(now.Add(time.Minute).UnixMilli()),
	}, func(o *cloudwatchlogs.FilterLogEventsPaginatorOptions) { o.StopOnDuplicateToken = true })
	next := now.Add(-lateness)
	for pages.HasMorePages() { // a page may be empty and not be the last
		limited, cancel := context.WithTimeout(ctx, time.Minute)
		page, err := pages.NextPage(limited)
		cancel()
		if err != nil {
			return err
		}
		for _, event := range page.Events {
			id, at := aws.ToString(event.LogStreamName)+aws.ToString(event.EventId), aws.ToInt64(event.Timestamp)
			if _, known := c.seen[id]; known {
				continue
			} else if at >= next.UnixMilli() {
				c.seen[id] = at
			}
			how := live
			if c.stream.options.Follow && aws.ToInt64(event.IngestionTime) < c.stream.created.UnixMilli() {
				how = replayed
			}
			_, _ = c.stream.readAll(strings.NewReader(aws.ToString(event.Message)), how)
		}
	}
	if next.After(c.from) {
		c.from = next
	}
	maps.DeleteFunc(c.seen, func(_ string, at int64) bool { return at < c.from.UnixMilli() })
	return nil
}

func (c *cloudWatch) explain(err error) error {
	if err == nil {
		return nil
	}
	gap := &finding.Gap{Source: source, Cause: finding.Unreachable, Fix: fmt.Sprintf("CloudWatch Logs cannot be read (%s). Check the AWS credentials, the region and the network.", text.Shorten(err.Error(), 300))}
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		switch refusal.ErrorCode() {
		case "AccessDeniedException":
			gap.Cause, gap.Fix = finding.Forbidden, "Allow the exporter's AWS role logs:FilterLogEvents on "+c.options.Group+"."
		case "ResourceNotFoundException":
			gap.Cause, gap.Fix = finding.NotFound, "There is no log group "+c.options.Group+" in this region. Enable the cluster's audit logging."
		case "ThrottlingException":
			gap.Cause, gap.Fix = finding.Throttled, "CloudWatch Logs throttles the exporter, which will catch up. Raise --interval, or the account's FilterLogEvents quota."
		}
	}
	return gap
}
