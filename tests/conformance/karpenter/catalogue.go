package main

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/aws/karpenter-provider-aws/pkg/providers/instancetype"
	"github.com/awslabs/operatorpkg/status"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/cloudprovider/fake"
	"sigs.k8s.io/karpenter/pkg/scheduling"
)

func init() {
	// The AWS provider does this in its operator, which needs an account to start.
	karpv1.NormalizedLabels["topology.ebs.csi.aws.com/zone"] = corev1.LabelTopologyZone
}

type catalogue struct {
	described []ec2types.InstanceTypeInfo
	// By what they depend on in a NodeClass.
	resolved map[string][]*cloudprovider.InstanceType
}

type awsCloud struct{ *fake.CloudProvider }

func (awsCloud) GetSupportedNodeClasses() []status.Object {
	return []status.Object{&awsv1.EC2NodeClass{}}
}

func readCatalogue(path string) *catalogue {
	var byName map[string]ec2types.InstanceTypeInfo
	lo.Must0(json.NewDecoder(lo.Must(gzip.NewReader(lo.Must(os.Open(path))))).Decode(&byName))
	// This one, from 2008, has twice the cpus that its size stands for, and podloom does not count on it.
	delete(byName, "c1.xlarge")
	// As the AWS provider asks EC2 for them.
	described := lo.Filter(lo.Values(byName), func(info ec2types.InstanceTypeInfo, _ int) bool {
		return slices.Contains(info.SupportedVirtualizationTypes, "hvm") &&
			lo.Some(info.ProcessorInfo.SupportedArchitectures, []ec2types.ArchitectureType{"x86_64", "arm64"})
	})
	return &catalogue{described, map[string][]*cloudprovider.InstanceType{}}
}

func (c *catalogue) cloudFor(ctx context.Context, objects []client.Object) cloudprovider.CloudProvider {
	cloud := fake.NewCloudProvider()
	for _, object := range objects {
		if class, ok := object.(*awsv1.EC2NodeClass); ok {
			cloud.InstanceTypes = c.instanceTypes(ctx, class)
		}
	}
	return awsCloud{cloud}
}

// instanceTypes has each type on offer in every zone of the class, at a price that follows its size.
func (c *catalogue) instanceTypes(ctx context.Context, class *awsv1.EC2NodeClass) []*cloudprovider.InstanceType {
	resolver := instancetype.NewDefaultResolver("us-east-1")
	key := fmt.Sprint(resolver.CacheKey(class), class.ZoneInfo())
	if known, ok := c.resolved[key]; ok {
		return known
	}
	zones := lo.Map(class.ZoneInfo(), func(zone awsv1.ZoneInfo, _ int) string { return zone.Zone })
	for _, info := range c.described {
		machine := resolver.Resolve(ctx, info, zones, class)
		price := float64(*info.VCpuInfo.DefaultVCpus) + float64(*info.MemoryInfo.SizeInMiB)/8192
		if info.GpuInfo != nil {
			price *= 4
		}
		for _, zone := range class.ZoneInfo() {
			for _, capacity := range machine.Requirements.Get(karpv1.CapacityTypeLabelKey).Values() {
				labels := map[string]string{
					corev1.LabelTopologyZone:    zone.Zone,
					awsv1.LabelTopologyZoneID:   zone.ZoneID,
					karpv1.CapacityTypeLabelKey: capacity,
				}
				machine.Offerings = append(machine.Offerings, &cloudprovider.Offering{
					Requirements: scheduling.NewLabelRequirements(labels),
					Price:        price,
					Available:    true,
				})
			}
		}
		c.resolved[key] = append(c.resolved[key], machine)
	}
	return c.resolved[key]
}
